"""LLM judges: a prompt template, the objects it can name, and the reading of a verdict."""
