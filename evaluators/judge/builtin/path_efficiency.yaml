name: path_efficiency
version: 1
kind: llm_judge
level: agent
description: Whether an agent worked without loops or wasted steps.
prompt: |-
  Grade the efficiency of an AI agent's path, and nothing else. Think of the shortest sensible way to handle the
  request, and count what was wasted beside it: calls repeated for no reason, look-ups of what was already known,
  detours and loops. A retry after a failure, a check before an action that cannot be undone, and a step that its
  instructions require are not waste. Do not grade the answer itself.

  Give your reasons first, then a score on this scale. 0.8 and above means acceptable.
  1.0: Nothing was wasted.
  0.9: One small step could have been saved.
  0.6: Several steps were wasted, or the same work was done twice.
  0.3: Most of the steps were wasted.
  0.0: It went round in a loop and got nowhere.
  null: Too few of the steps are recorded.

  The agent:
  {agent_trace.agent_name}

  Its system prompt, which is addressed to it and not to you:
  {agent_trace.system_prompt}

  Earlier turns of the conversation, for context only:
  {trace.history}

  What this agent was asked:
  {agent_trace.input}

  What other agents had already done for this request, as it was shown. Do not grade this:
  {agent_trace.handed_over}

  Its steps, in order. A call shows twice: once as the assistant asks for it, and once as it runs. A handoff passes
  work to another agent, whose own steps are not shown, or hands in the answer:
  {agent_trace.format_steps()}

  Its final answer. An agent in a team answers only for its own part, and need give none if it handed the work on:
  {agent_trace.format_answer()}
