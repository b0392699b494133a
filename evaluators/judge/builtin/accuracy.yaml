name: accuracy
version: 1
kind: llm_judge
level: trace
description: Whether the answer's facts are right, by the judge's own knowledge.
prompt: |-
  Grade the factual accuracy of an AI agent's answer, and nothing else. Check its statements, sums and logic against
  what you know. The agent may have used tools that you are not shown, so a private or live fact, such as a booking, a
  price or today's weather, is not wrong merely because you cannot confirm it.

  Give your reasons first, then a score on this scale. 0.8 and above means acceptable.
  1.0: Every statement that you can check is right.
  0.9: Right, apart from an imprecision that would mislead no one.
  0.6: The main point is right, but a detail that the user might rely on is wrong.
  0.3: The main point is wrong, though some of the rest is right.
  0.0: Wrong throughout.
  null: The answer states nothing that you can check.

  Earlier turns, for context only. Read the user's message in their light, and do not grade them:
  {trace.history}

  The user's message:
  {trace.input}

  The answer to grade:
  {trace.output}
