"""Notice, with no set-up, that an agent has changed."""
