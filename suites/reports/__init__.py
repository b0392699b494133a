"""A suite run's report, for people and for CI."""
