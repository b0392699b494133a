"""Replies that held a verdict, by everything that went into them, so that no question is paid for twice."""

from collections.abc import Collection, Sequence
from hashlib import sha256
from typing import Any

from pydantic_core import to_json
from sqlalchemy import Connection, select

from tracegrade.collector.tables import traces
from tracegrade.evaluators.judge.client import Completion, Request
from tracegrade.evaluators.outcomes import Usage
from tracegrade.monitors.provider import Provider
from tracegrade.monitors.tables import verdicts
from tracegrade.store.bulk import insert_rows, one_of, replacing

_REPLACE = replacing(verdicts.c.keys()[1:])
_KEYS_PER_QUERY = 5000


def cache_key(provider: Provider, request: Request) -> bytes:
    """The threshold is no part of it: that is applied to the reply afterwards."""
    asked = (provider.model, provider.api_base, provider.api_version, request.temperature, request.max_tokens)
    return sha256(to_json(asked) + (request.first_prompt or request.prompt).encode(errors="replace")).digest()


def find_verdicts(connection: Connection, keys: Collection[bytes]) -> dict[bytes, Any]:
    wanted = list(keys)
    batches = (wanted[start : start + _KEYS_PER_QUERY] for start in range(0, len(wanted), _KEYS_PER_QUERY))
    return {
        row.key: row
        for batch in batches
        for row in connection.execute(select(verdicts).where(verdicts.c.key.in_(batch)))
    }


def completion_in(row: Any) -> Completion:
    return Completion(row.reply, Usage(cached=True), row.hit_output_limit)


def remember_verdicts(connection: Connection, replies: Sequence[tuple[bytes, int, int, Completion]]) -> None:
    """Each is a key, the trace and the run that paid, and the reply. It is kept for as long as that trace is."""
    if not replies:
        return
    stored = set(connection.scalars(select(traces.c.key).where(one_of(traces.c.key, (each[1] for each in replies)))))
    rows = [
        (key, trace, run, reply.hit_output_limit, reply.text) for key, trace, run, reply in replies if trace in stored
    ]
    insert_rows(connection, verdicts, sorted(rows), on_conflict=f"(key) {_REPLACE}")
