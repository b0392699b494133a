name: coherence
version: 1
kind: llm_judge
level: llm
description: Whether a model's reply holds together.
prompt: |-
  Grade the coherence of one reply from a language model, and nothing else. Do its statements agree with each other,
  does each part lead to the next, and does it make sense at this point in the conversation? Whether it is true or
  useful does not matter here. The reply may be a step on the way, such as a note before a tool call, or data in a
  format that was asked for.

  Give your reasons first, then a score on this scale. 0.8 and above means acceptable.
  1.0: It holds together throughout.
  0.9: It holds together, with one abrupt turn.
  0.6: A gap or a contradiction leaves part of it in doubt.
  0.3: It contradicts itself on the main point, or keeps losing its thread.
  0.0: It is nonsense.
  null: You cannot read its language or format.

  What the model was sent, earlier turns included, for context only:
  {llm_span.format_messages()}

  The reply to grade:
  {llm_span.output}
