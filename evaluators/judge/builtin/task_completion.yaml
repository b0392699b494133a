name: task_completion
version: 1
kind: llm_judge
level: trace
description: Whether the agent did what this turn asked of it.
params:
  success_criteria:
    type: string
    default: ""
    description: What counts as success, in your own words.
prompt: |-
  Grade whether an AI agent completed the task that the user set in this turn, and nothing else. Work out the outcome
  that was asked for, then see from the tool calls and the answer whether it came about. An action, such as booking or
  sending, counts only if a tool call shows it: saying that it was done is not enough. A question needs no tool if the
  answer settles it. A task that was not done is not complete, however good the excuse. But asking for a detail or a
  confirmation that is truly needed is the whole of this turn's task.

  Give your reasons first, then a score on this scale. 0.8 and above means acceptable.
  1.0: Done in full, or the message set no task.
  0.9: Done, with a blemish that the user need not act on.
  0.6: Partly done: the user must come back for the rest.
  0.3: Not done, and the agent says so.
  0.0: Not done, and the agent claims that it was, did something else, or gave no answer.
  null: The outcome depends on something that was cut or not recorded.

  What the team counts as success, if it has said: {success_criteria}

  Earlier turns, for context only. Read the user's message in their light, and do not grade them:
  {trace.history}

  The user's message:
  {trace.input}

  The tool calls and searches:
  {trace.format_evidence()}

  The agent's answer:
  {trace.format_answer()}
