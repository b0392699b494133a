"""Labels, the verdicts that are kept beside them, and what each monitor's results came from."""

from sqlalchemy import BigInteger, Boolean, Column, Double, ForeignKey, Index, Integer, Table, Text

from tracegrade.collector.tables import trace_key
from tracegrade.store.columns import AnyText, Key, metadata

labels = Table(
    "labels",
    metadata,
    Column("id", Key, primary_key=True),
    Column("evaluator", AnyText, nullable=False),
    Column("place", Text, nullable=False),  # what is labelled, in one value
    trace_key(),  # of a conversation, its latest turn when it was labelled
    Column("level", Text, nullable=False),
    Column("span_id", Text),
    Column("target", AnyText),
    Column("conversation", BigInteger),
    Column("passed", Boolean, nullable=False),
    Column("comment", AnyText),
    Column("author", AnyText),
    Column("labelled_at", BigInteger, nullable=False),
    Index(None, "evaluator", "place", unique=True),
    Index(None, "trace_key", "evaluator"),
    sqlite_autoincrement=True,
)

# Copies of the results on labelled targets. A rerun replaces the results, and deleting a monitor removes them.
kept_verdicts = Table(
    "kept_verdicts",
    metadata,
    Column("label_id", Key, ForeignKey("labels.id", ondelete="CASCADE"), primary_key=True),
    Column("run_id", BigInteger, primary_key=True),
    Column("name", AnyText, primary_key=True),  # what the monitor called the evaluator
    Column("created_at", BigInteger, nullable=False),
    Column("version", Integer, nullable=False),
    Column("model", AnyText),
    Column("params", Text, nullable=False),
    Column("status", Text, nullable=False),
    Column("score", Double),
    Column("passed", Boolean),
    Column("reason", AnyText),
    Column("explanation", AnyText, nullable=False),
)

# A monitor's results of this `name` that were made in (since, until] came from this evaluator and judge model.
result_sources = Table(
    "result_sources",
    metadata,
    Column("id", Key, primary_key=True),
    Column("monitor_id", Key, ForeignKey("monitors.id", ondelete="CASCADE"), nullable=False, index=True),
    Column("name", AnyText, nullable=False),
    Column("evaluator", AnyText, nullable=False),
    Column("model", AnyText),
    Column("since", BigInteger, nullable=False),
    Column("until", BigInteger, nullable=False),
)
