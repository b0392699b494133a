name: reasoning_quality
version: 1
kind: llm_judge
level: agent
description: Whether each of an agent's steps follows from what it knew.
prompt: |-
  Grade the reasoning shown by an AI agent's steps, and nothing else. Does each step follow from the request and from
  what the agent had learned by then? Look at its choice of tools, where its arguments came from, and whether its
  conclusion follows from the results. It need not think aloud, and a simple request may need only one step. Do not
  blame it for a tool's failure, or grade its speed.

  Give your reasons first, then a score on this scale. 0.8 and above means acceptable.
  1.0: Every step follows, and so does the conclusion.
  0.9: Sound, with one odd choice that did no harm.
  0.6: One step or argument has no basis, or a result that matters is misread.
  0.3: Several steps make no sense, or the conclusion does not follow.
  0.0: The steps bear no relation to the request.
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
