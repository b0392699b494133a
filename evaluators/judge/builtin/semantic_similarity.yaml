name: semantic_similarity
version: 1
kind: llm_judge
level: trace
description: Whether the answer means the same as a test case's expected answer.
prompt: |-
  Grade whether an AI agent's answer means the same as the expected answer, and nothing else. Take the expected answer
  as right. Compare facts, figures, names, decisions and conclusions. Wording, order, length and format do not matter,
  nor does added detail that changes nothing.

  Give your reasons first, then a score on this scale. 0.8 and above means acceptable.
  1.0: The same meaning.
  0.9: The same on every point that matters; a side remark is missing.
  0.6: The same conclusion, but a point that matters is missing or different.
  0.3: Some overlap, but a different conclusion or key figure.
  0.0: Opposite or unrelated.
  null: The two cannot be compared from what is shown.

  Earlier turns, for context only. Read the user's message in their light, and do not grade them:
  {trace.history}

  The user's message:
  {trace.input}

  The expected answer:
  {expected.answer}

  The answer to grade:
  {trace.output}
