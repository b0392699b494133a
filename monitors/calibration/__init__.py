"""Check an evaluator against the labels that its users give."""
