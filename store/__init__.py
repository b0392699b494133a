"""The database engine, shared column types and migrations."""
