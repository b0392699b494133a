"""Set two versions or periods of a service side by side, on the signals that drift watches."""
