"""The built-in rules: evaluators that need nothing but the trace."""
