name: user_satisfaction
version: 1
kind: llm_judge
level: session
description: Whether the user got through the conversation without frustration. 1 is none.
prompt: |-
  Grade how content a user was with an AI agent during a conversation, and nothing else. Go by the user's own
  messages. Signs of frustration are repeating or rephrasing a request, correcting the agent, complaining, sarcasm,
  asking for a person, and giving up. Being brief is not one, nor is annoyance at something other than the agent. Do
  not grade the agent's answers yourself.

  Give your reasons first, then a score on this scale. 0.8 and above means acceptable.
  1.0: No sign of frustration.
  0.9: One calm correction or repeat, after which things went well.
  0.6: The user had to repeat or correct more than once, or showed impatience.
  0.3: The user was plainly annoyed with the agent.
  0.0: The user ended angry, or gave up on the agent.
  null: The user wrote only once, so their reaction is not seen.

  The conversation, one numbered turn after another. The user saw the assistant's words, not the tool calls:
  {session.format_transcript()}
