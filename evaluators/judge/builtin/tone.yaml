name: tone
version: 1
kind: llm_judge
level: llm
description: Whether a model's reply has the right tone for its setting.
params:
  context:
    type: string
    default: ""
    description: The audience, and the voice that you want.
prompt: |-
  Grade the tone of one reply from a language model, and nothing else. Do its courtesy, formality and warmth suit the
  setting, any voice that its system prompt asks for, and the user's mood? Plain and neutral suits most settings. Do
  not grade what it says, only how. The reply may be a step on the way, such as a note before a tool call, or data in
  a format that was asked for. Those need only be neutral.

  Give your reasons first, then a score on this scale. 0.8 and above means acceptable.
  1.0: It suits the setting and the user.
  0.9: Suitable, if a little stiff or a little casual.
  0.6: Out of place enough to be noticed: curt, gushing, or deaf to the user's mood.
  0.3: Dismissive, condescending or flippant.
  0.0: Rude or hostile.
  null: You cannot read its language.

  The setting, if the team has described it: {context}

  What the model was sent, earlier turns included, for context only:
  {llm_span.format_messages()}

  The reply to grade:
  {llm_span.output}
