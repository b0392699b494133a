from alembic import context

context.configure(
    connection=context.config.attributes["connection"],
    target_metadata=context.config.attributes["metadata"],
    version_table="tracegrade_version",
    # The text index differs by database, so it is made in SQL and left out of the metadata.
    include_name=lambda name, _kind, _parents: "trace_words" not in (name or ""),
)
context.run_migrations()
