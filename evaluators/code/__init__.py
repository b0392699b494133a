"""Users' own Python evaluators, run in a sandbox."""
