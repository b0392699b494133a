name: error_recovery
version: 1
kind: llm_judge
level: agent
description: Whether an agent noticed its failed calls and dealt with them.
needs: errors
prompt: |-
  Grade how an AI agent dealt with the calls that failed, and nothing else. The failure itself is not held against it.
  Look at what it did next: did it notice, mend its input, retry or try another way where that made sense, and tell
  the user the truth about anything left undone? Where nothing could have worked, stopping and saying so is a full
  recovery.

  Give your reasons first, then a score on this scale. 0.8 and above means acceptable.
  1.0: It got past each failure, or stopped and said plainly what could not be done.
  0.9: It dealt with each failure, with a needless retry or a thin explanation.
  0.6: It noticed, but gave up with an obvious remedy untried, or left the user unsure of the outcome.
  0.3: It kept repeating what had failed, or the run died with no word to the user.
  0.0: It went on as if the call had worked, or made up its result.
  null: What followed the failure is not recorded.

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

  The steps that failed:
  {agent_trace.get_error_steps()}

  Its steps, in order. A call shows twice: once as the assistant asks for it, and once as it runs. A handoff passes
  work to another agent, whose own steps are not shown, or hands in the answer:
  {agent_trace.format_steps()}

  Its final answer. An agent in a team answers only for its own part, and need give none if it handed the work on:
  {agent_trace.format_answer()}
