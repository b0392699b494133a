"""Who may do what: keys, roles, the dashboard's sign-in, and TLS."""
