"""The filters that describe a trace, as SQL. Lists and monitors share them."""

from collections.abc import Sequence

from pydantic import BaseModel, ConfigDict, Field, FiniteFloat
from sqlalchemy import ColumnElement, Connection, FromClause, exists

from tracegrade.collector.model import application_name
from tracegrade.collector.tables import trace_tags
from tracegrade.collector.tags import attribute_tag, tag
from tracegrade.collector.text_search import has_words

_FAILED = tag("error", "true")


class TraceFilter(BaseModel):
    model_config = ConfigDict(extra="forbid")

    service: str | None = Field(None, description="Any service with a span in the trace.")
    version: str | None = None
    environment: str | None = None
    session_id: str | None = None
    user_id: str | None = None
    agent: str | None = None
    tool: str | None = None
    error: bool | None = Field(None, description="Whether the run failed.")
    q: str | None = Field(None, max_length=1000, description="Whole words, all of which are in the input or output.")
    attributes: dict[str, str | bool | int | FiniteFloat] = Field(
        default_factory=dict,
        max_length=16,
        description="The application's own attributes. In a URL, write each as `attr.NAME=VALUE`.",
    )

    @property
    def words(self) -> str:
        return (self.q or "").strip()

    def tags(self) -> list[int]:
        """The tags that a trace must have, likely rarest first."""

        def of(*fields: str) -> list[int]:
            return [tag(field, value) for field in fields if (value := getattr(self, field)) is not None]

        return [
            *of("session_id", "user_id"),
            *(attribute_tag(application_name(name), value) for name, value in self.attributes.items()),
            *([_FAILED] if self.error else []),
            *of("tool", "agent", "version", "service", "environment"),
        ]

    def conditions(
        self, connection: Connection, trace: FromClause, already_met: Sequence[int] = ()
    ) -> list[ColumnElement[bool]]:
        """`trace` is any table with the columns `trace_key` and `start_time`."""
        conditions = [_has_tag(trace, wanted) for wanted in self.tags() if wanted not in already_met]
        if self.error is False:
            conditions.append(~_has_tag(trace, _FAILED))
        if self.words:
            conditions.append(has_words(connection, trace.c.trace_key, self.words))
        return conditions


def _has_tag(trace: FromClause, wanted: int) -> ColumnElement[bool]:
    tags = trace_tags.alias()
    return exists().where(
        tags.c.tag == wanted, tags.c.start_time == trace.c.start_time, tags.c.trace_key == trace.c.trace_key
    )
