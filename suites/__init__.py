"""Regression suites: evalsets, their replay against a live agent, and the verdict."""
