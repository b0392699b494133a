"""The tables of suite runs."""

from sqlalchemy import JSON, BigInteger, Boolean, Column, ForeignKey, Index, Integer, LargeBinary, Table, text

from tracegrade.store.columns import AnyText, Key, metadata


def _run_id() -> Column[int]:
    return Column("run_id", Key, ForeignKey("suite_runs.id", ondelete="CASCADE"), primary_key=True)


suite_runs = Table(
    "suite_runs",
    metadata,
    Column("id", Key, primary_key=True),
    Column("suite", AnyText, nullable=False),
    Column("git_commit", JSON(none_as_null=True)),
    Column("gates", JSON, nullable=False),
    Column("is_partial", Boolean, nullable=False),
    Column("started_at", BigInteger, nullable=False),
    Column("finished_at", BigInteger),
    Column("outcome", JSON(none_as_null=True)),  # `verdict` and `counts`, so that lists need no trials
    Index(None, "suite", "id"),
    sqlite_autoincrement=True,  # a link to a deleted run must not lead to another
)

suite_trials = Table(
    "suite_trials",
    metadata,
    _run_id(),
    Column("session_id", AnyText, primary_key=True),
    Column("position", Integer, nullable=False),
    Column("plan", LargeBinary, nullable=False),  # JSON
    Column("result", LargeBinary),  # compressed JSON
)

# A row for each case that a finished run showed to pass or to fail.
suite_cases = Table(
    "suite_cases",
    metadata,
    _run_id(),
    Column("thread", AnyText, primary_key=True),
    Column("suite", AnyText, nullable=False),
    Column("passed", Boolean, nullable=False),
    Column("changed", Boolean, nullable=False),  # since the case's row before this one
    Index(None, "suite", "thread", "run_id"),
    Index("ix_suite_cases_changed", "run_id", sqlite_where=text("changed = 1"), postgresql_where=text("changed")),
)
