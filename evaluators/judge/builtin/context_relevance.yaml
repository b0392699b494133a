name: context_relevance
version: 1
kind: llm_judge
level: trace
description: Whether the retrieved documents bear on the user's question.
needs: retrievals
prompt: |-
  Grade the documents that an AI agent retrieved, and nothing else: do they bear on what the user wants to know? Judge
  each by its content against the user's need, not by its similarity score or by the agent's search words.

  Give your reasons first, then a score on this scale. 0.8 and above means acceptable.
  1.0: They hold what is needed, with next to nothing beside the point.
  0.9: They hold what is needed, among a few that do not help.
  0.6: They hold only part of what is needed, or it is buried among many that do not help.
  0.3: They share the topic, but would not help to answer.
  0.0: They are unrelated, or nothing was found.
  null: You cannot work out the user's need, or the documents' text is not shown.

  Earlier turns, for context only. Read the user's message in their light, and do not grade them:
  {trace.history}

  The user's message:
  {trace.input}

  The searches and their documents:
  {trace.get_retrievals()}
