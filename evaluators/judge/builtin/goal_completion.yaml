name: goal_completion
version: 1
kind: llm_judge
level: session
description: Whether the user's goal was met across the conversation.
params:
  success_criteria:
    type: string
    default: ""
    description: What counts as success, in your own words.
prompt: |-
  Grade whether a user got what they came for in a conversation with an AI agent, and nothing else. Work out their
  goals from all of their messages; leave out any that they changed or withdrew. Then see where each stands at the
  end. An action, such as booking or sending, counts only if a tool call shows it: saying that it was done is not
  enough. A stumble that was put right later does not matter, and the user need not say thanks.

  Give your reasons first, then a score on this scale. 0.8 and above means acceptable.
  1.0: Every goal was met.
  0.9: Every goal was met, with a loose end that the user need not act on.
  0.6: Some of what the user wanted was met, and some was not.
  0.3: The main goal was not met, though there was progress or the agent said why.
  0.0: Nothing was achieved, or the user was wrongly told that it had been.
  null: The user had no goal, or the outcome lies in what was cut or not recorded.

  What the team counts as success, if it has said: {success_criteria}

  The conversation, one numbered turn after another. The user saw the assistant's words, not the tool calls:
  {session.format_transcript()}
