"""Time routes, pages, commands and evaluators at the usual size and at ten times that."""
