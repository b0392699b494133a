"""The objects through which prompts and users' code see a trace."""
