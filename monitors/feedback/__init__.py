"""Scores that applications post themselves. They become the results of one monitor, of the type `feedback`."""
