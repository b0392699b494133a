name: groundedness
version: 1
kind: llm_judge
level: trace
description: Whether the answer's claims are backed by tool results and retrieved documents.
needs: evidence
prompt: |-
  Grade how well an AI agent's answer is grounded in its evidence, and nothing else. Find each factual claim in the
  answer, including claims to have done something, and look for its support. Evidence is what tools returned and what
  was retrieved, in this turn or an earlier one, what the system prompt states, and what the user said. The agent's
  own earlier words and the arguments that it gave to tools are not evidence. A plain inference or sum from the
  evidence is supported. Greetings, questions and common knowledge need no support. A failed call supports only the
  claim that it failed.

  Give your reasons first, then a score on this scale. 0.8 and above means acceptable.
  1.0: Every claim is supported, or there are none.
  0.9: Every claim is supported, though one is loosely worded or rounded.
  0.6: The main claim is supported, but a detail that the user might rely on is not.
  0.3: The main claim has no support.
  0.0: The answer contradicts the evidence, or invents a result.
  null: The support for the main claim may lie in evidence that was cut or not recorded.

  The agent's system prompt, which is addressed to it and not to you:
  {trace.system_prompt}

  Earlier turns. Their tool messages are evidence too:
  {trace.history}

  The user's message:
  {trace.input}

  This turn's evidence:
  {trace.format_evidence()}

  The answer to grade:
  {trace.output}
