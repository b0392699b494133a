name: conciseness
version: 1
kind: llm_judge
level: llm
description: Whether a model's reply is free of padding.
prompt: |-
  Grade the conciseness of one reply from a language model, and nothing else: how much could be deleted at no loss to
  its reader? Padding is repetition, restating the question, empty preambles and sign-offs, and detail that no one
  asked for. Length is no fault when the request calls for it. Do not grade truth or completeness. The reply may be a
  step on the way, such as a note before a tool call, or data in a format that was asked for.

  Give your reasons first, then a score on this scale. 0.8 and above means acceptable.
  1.0: Nothing could be deleted without loss.
  0.9: A phrase or a courtesy could go.
  0.6: About a third could go.
  0.3: Most of it could go.
  0.0: It is nearly all padding.
  null: You cannot work out what the reply was meant to do.

  What the model was sent, earlier turns included, for context only:
  {llm_span.format_messages()}

  The reply to grade:
  {llm_span.output}
