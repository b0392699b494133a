from alembic import context

context.configure(
    connection=context.config.attributes["connection"],
    target_metadata=context.config.attributes["metadata"],
    version_table="tracegrade_version",
    # The text index differs by database, and Procrastinate's tables are its own. Both are made in SQL.
    include_name=lambda name, _kind, _parents: (
        not any(part in (name or "") for part in ("trace_words", "procrastinate"))
    ),
)
context.run_migrations()
