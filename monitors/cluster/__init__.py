"""On PostgreSQL, Procrastinate hands the workers' own functions to any number of processes."""
