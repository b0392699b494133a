"""When a provider may next be called: its pace, what it asked for, and a rest while it is down.

All three are in the database, so that they hold across workers and restarts, and monitors can show them.
"""

from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Literal

from pydantic import BaseModel, Field
from sqlalchemy import Connection, bindparam, select

from tracegrade.evaluators.outcomes import Failure
from tracegrade.monitors.definition import WITH_MODEL
from tracegrade.monitors.monitor import monitors_using, retry_failed_now
from tracegrade.monitors.provider import Provider
from tracegrade.monitors.tables import provider_health
from tracegrade.store.bulk import insert_rows
from tracegrade.store.times import SECOND, Timestamp, to_rfc3339

_FAILURES_BEFORE_A_REST = 5
_SHORTEST_REST = 2 * SECOND
_LONGEST_REST = 60 * SECOND
_LONGEST_WAIT_IN_HAND = 30 * SECOND  # beyond it, an error is stored, so that those who poll are not kept waiting
_BY_NAME = select(provider_health).where(provider_health.c.provider == bindparam("name"))


class HealthView(BaseModel):
    provider: str
    state: Literal["ok", "failing", "down"] = Field(description="`failing`: its last call. `down`: it is being rested.")
    reason: str | None
    explanation: str | None
    since: Timestamp | None
    next_try_at: Timestamp | None


@dataclass(frozen=True, slots=True)
class Health:
    provider: str
    free_at: int = 0  # by its limits on requests and tokens a minute
    wait_until: int = 0  # by its Retry-After
    resting_until: int | None = None  # once that time has passed, one call may try it
    failures: int = 0
    since: int | None = None
    reason: str | None = None
    explanation: str | None = None

    def refusal(self, now: int) -> Failure | None:
        if now >= (self.resting_until or 0) and now >= self.wait_until - _LONGEST_WAIT_IN_HAND:
            return None
        since = to_rfc3339((self.since or now) // SECOND * SECOND)
        explanation = f"{self.explanation} The provider has failed since {since}. This is judged once it works again."
        return Failure(str(self.reason), explanation, can_pass=True, retry_after=_LONGEST_REST / SECOND)

    def after(self, failure: Failure | None, counts: bool, now: int) -> "Health":
        """`counts` is false for a request that has failed before: the fault may be its own."""
        if failure is None or not failure.can_pass:  # it answered, even if with a no to this one request
            is_waiting = now < self.wait_until
            return (
                replace(self, resting_until=None, failures=0, since=None)
                if is_waiting
                else Health(self.provider, self.free_at)
            )
        since, failures = self.since or now, self.failures + counts
        if failure.retry_after is None:
            is_down = failures >= _FAILURES_BEFORE_A_REST or (counts and failure.reason == "judge_rejected")
        else:
            is_down = now - since > _LONGEST_REST
        rest = min(max((now - since) // 3, _SHORTEST_REST), _LONGEST_REST)
        asked = int((failure.retry_after or 0) * SECOND)
        return replace(
            self,
            wait_until=max(self.wait_until, now + asked if asked else 0),
            resting_until=now + rest if is_down or self.resting_until else None,
            failures=failures,
            since=since,
            reason=failure.reason,
            explanation=failure.explanation,
        )

    def view(self) -> HealthView:
        return HealthView(
            provider=self.provider,
            state="down" if self.resting_until else "failing" if self.since else "ok",
            reason=self.reason,
            explanation=self.explanation,
            since=self.since,
            next_try_at=max(self.resting_until or 0, self.wait_until) or None,
        )


def health_of(connection: Connection, provider: str) -> Health:
    row = connection.execute(_BY_NAME, {"name": provider}).first()
    return Health(**row._mapping) if row else Health(provider)


def record_calls(connection: Connection, provider: str, ends: Sequence[tuple[Failure | None, bool]], now: int) -> bool:
    """Each of `ends` is how a call failed, if it did, and whether that counts. Returns whether a rest has ended."""
    if not any(failure for failure, _ in ends) and health_of(connection, provider).reason is None:
        return False
    before = health = _locked(connection, provider)
    for failure, counts in ends:
        health = health.after(failure, counts, now)
    _save(connection, health)
    return bool(before.resting_until) and not health.resting_until


def claim_start(connection: Connection, provider: Provider, tokens: int, now: int) -> int:
    """When a call may start. Calls are spread evenly, since vendors count over far less than a minute."""
    health = _locked(connection, provider.name)
    shares = (
        amount / limit
        for amount, limit in ((1, provider.requests_per_minute), (tokens, provider.tokens_per_minute))
        if limit
    )
    start = max(health.free_at, now)
    _save(connection, replace(health, free_at=start + int(max(shares) * 60 * SECOND)))
    return start


def claim_trial(connection: Connection, provider: str, now: int) -> bool:
    """Whether this call may be the one that tries a rested provider."""
    health = _locked(connection, provider)
    if health.resting_until and health.resting_until <= now:
        _save(connection, replace(health, resting_until=now + _LONGEST_REST))
    return (health.resting_until or 0) <= now


def forget_trouble(connection: Connection, provider: str) -> None:
    """After an edit, or a test that worked."""
    catch_up(connection, [provider])
    name = provider_health.c.provider
    connection.execute(
        provider_health.delete().where((name == provider) | name.startswith(provider + WITH_MODEL, autoescape=True))
    )


def catch_up(connection: Connection, providers: Iterable[str]) -> None:
    """It locks monitors, so the transaction must not yet hold a provider's row: others lock those second."""
    names = {provider.partition(WITH_MODEL)[0] for provider in providers}
    retry_failed_now(connection, {user.id for name in names for user in monitors_using(connection, provider=name)})


def lock_health(connection: Connection, providers: Iterable[str]) -> None:
    """For a transaction that changes several. All take them in one order, so none deadlock."""
    for provider in sorted(set(providers)):
        _locked(connection, provider)


def _locked(connection: Connection, provider: str) -> Health:
    insert_rows(connection, provider_health, [tuple(asdict(Health(provider)).values())], on_conflict="DO NOTHING")
    return Health(**connection.execute(_BY_NAME.with_for_update(), {"name": provider}).one()._mapping)


def _save(connection: Connection, health: Health) -> None:
    connection.execute(provider_health.update().where(provider_health.c.provider == health.provider), asdict(health))
