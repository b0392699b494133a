"""What users call: the REST routes and the command, and the wiring that starts it all."""
