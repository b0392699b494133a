name: completeness
version: 1
kind: llm_judge
level: trace
description: Whether the answer deals with every part of the request.
params:
  success_criteria:
    type: string
    default: ""
    description: What a complete answer must cover.
prompt: |-
  Grade the completeness of an AI agent's answer, and nothing else. List the things that the user's message asks for,
  including any that it takes up from earlier turns, and check that the answer deals with each. Do not grade truth or
  style, and give no credit for extras. Asking for a detail without which a part cannot be done deals with that part.

  Give your reasons first, then a score on this scale. 0.8 and above means acceptable.
  1.0: Every part is dealt with in full, or the message asked for nothing.
  0.9: Every part is dealt with; only a nicety is missing.
  0.6: A part that the user asked for is missing or half done.
  0.3: Most of the request is left out.
  0.0: None of it is dealt with.
  null: You cannot work out what was asked for.

  What the team says a complete answer covers, if it has said: {success_criteria}

  Earlier turns, for context only. Read the user's message in their light, and do not grade them:
  {trace.history}

  The user's message:
  {trace.input}

  The answer to grade:
  {trace.output}
