name: clarity
version: 1
kind: llm_judge
level: trace
description: Whether the answer is easy to read and has one meaning.
prompt: |-
  Grade the clarity of an AI agent's answer, and nothing else: could this user understand it at one reading? Look at
  its order, its wording, unexplained terms, and anything that can be taken two ways. Whether it is true or complete
  does not matter here. A short answer can be perfectly clear, and so can data in a format that was asked for.

  Give your reasons first, then a score on this scale. 0.8 and above means acceptable.
  1.0: Understood at once, with one possible meaning.
  0.9: Clear, with a clumsy phrase or layout that costs the reader nothing.
  0.6: The reader must read it again, or guess at a part that matters.
  0.3: Most of it is hard to follow.
  0.0: It cannot be understood.
  null: You cannot read its language or format.

  Earlier turns, for context only. Read the user's message in their light, and do not grade them:
  {trace.history}

  The user's message:
  {trace.input}

  The answer to grade:
  {trace.output}
