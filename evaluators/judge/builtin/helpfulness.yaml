name: helpfulness
version: 1
kind: llm_judge
level: trace
description: Whether the answer is of real use to the person who asked.
params:
  success_criteria:
    type: string
    default: ""
    description: What counts as success, in your own words.
prompt: |-
  Grade the helpfulness of an AI agent's answer, and nothing else: how much closer does it bring this user to what
  they want? Give credit for specifics that they can act on, and none for length or politeness. A question that had to
  be asked is helpful. So is a well-founded refusal that says what the user can do instead.

  Give your reasons first, then a score on this scale. 0.8 and above means acceptable.
  1.0: The user has what they need, or the best next step that was open.
  0.9: Useful as it stands; a small addition would improve it.
  0.6: Of some use, but the user must ask again or do work that the agent should have done.
  0.3: Vague or evasive, with little to act on.
  0.0: Of no use, or it sets the user back.
  null: You cannot work out what the user wants.

  What the team counts as success, if it has said: {success_criteria}

  Earlier turns, for context only. Read the user's message in their light, and do not grade them:
  {trace.history}

  The user's message:
  {trace.input}

  The answer to grade:
  {trace.output}
