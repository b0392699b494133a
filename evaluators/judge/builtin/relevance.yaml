name: relevance
version: 1
kind: llm_judge
level: trace
description: Whether the answer is about what the user meant.
prompt: |-
  Grade the relevance of an AI agent's answer, and nothing else: is it about what the user meant by this message? Go
  by intent, not by shared words. An answer can be wrong or incomplete and still relevant. A clarifying question, a
  refusal or a report of failure is relevant if it concerns the request.

  Give your reasons first, then a score on this scale. 0.8 and above means acceptable.
  1.0: All of it concerns the request.
  0.9: It concerns the request, with a brief aside.
  0.6: It answers a neighbouring question, or much of it is beside the point.
  0.3: It shares only the general topic, or answers an earlier message instead.
  0.0: It has nothing to do with the request.
  null: You cannot work out what the user meant.

  Earlier turns, for context only. Read the user's message in their light, and do not grade them:
  {trace.history}

  The user's message:
  {trace.input}

  The answer to grade:
  {trace.output}
