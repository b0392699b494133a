"""Decide which runs stand on each side of a comparison."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from pydantic import BaseModel, ConfigDict, Field
from sqlalchemy import Connection

from tracegrade.monitors.compare.versions import Version, versions_of
from tracegrade.store.columns import MAX_INTEGER
from tracegrade.store.errors import Invalid
from tracegrade.store.times import Moment, TimeRange


class CompareRequest(BaseModel):
    model_config = ConfigDict(extra="forbid")

    baseline: str | None = Field(None, description="A version. By default, the one before the candidate.")
    candidate: str | None = Field(None, description="A version. By default, the latest.")
    baseline_since: Moment | None = None
    baseline_until: Moment | None = Field(None, description="By default `candidate_since`, unless versions differ.")
    candidate_since: Moment | None = None
    candidate_until: Moment | None = None
    environment: str | None = Field(None, description="By default, the one in which both sides have the most traces.")


class Scope(NamedTuple):
    version: str | None  # None takes every version
    environment: str | None  # None takes the traces that name none
    first_seen: int
    last_seen: int


def choose_sides(connection: Connection, service: str, request: CompareRequest) -> tuple[Scope, Scope] | None:
    """The baseline and the candidate. None if a version was left to choose, and there is none."""
    versions: Sequence[str | None] = request.baseline, request.candidate
    are_two_versions = None not in versions and request.baseline != request.candidate
    until = request.baseline_until or (None if are_two_versions else request.candidate_since)
    periods = (
        TimeRange(since=request.baseline_since, until=until),
        TimeRange(since=request.candidate_since, until=request.candidate_until),
    )
    if periods[0] == periods[1] == TimeRange():
        if request.baseline is not None and request.baseline == request.candidate:
            raise Invalid("candidate", "It is the same as the baseline. Give another version, or two time ranges.")
        seen = [versions_of(connection, service, request.environment, TimeRange())] * 2
        if None in (versions := _with_defaults(seen[0], *versions)):
            return None
    else:
        _check_periods(periods, may_overlap=are_two_versions)
        seen = [versions_of(connection, service, request.environment, period) for period in periods]
    before, after = map(_traces_by_environment, seen, versions)
    # Staging differs from production in more than its version, so environments are never mixed.
    busiest = [before & after or own or other for own, other in ((before, after), (after, before))]
    environments = [max(counts, key=counts.__getitem__, default=request.environment) for counts in busiest]
    baseline, candidate = map(_scope, seen, versions, environments)
    return baseline, candidate


def _scope(seen: Iterable[Version], version: str | None, environment: str | None) -> Scope:
    own = [each for each in seen if version in (None, each.version) and each.environment == environment]
    first, last = min((each.first_seen for each in own), default=0), max((each.last_seen for each in own), default=-1)
    return Scope(version, environment, first, last)


def _check_periods(periods: Sequence[TimeRange], may_overlap: bool) -> None:
    starts, ends = [], []
    for side, period in zip(("baseline", "candidate"), periods, strict=True):
        low, high = period.bounds()
        starts.append(low or 0)
        ends.append(MAX_INTEGER if high is None else high)
        if starts[-1] >= ends[-1]:
            raise Invalid(f"{side}_since", f"It must be before the end of the {side}'s range.")
    if max(starts) < min(ends) and not may_overlap:
        mend = "Give two time ranges that do not overlap, or both `baseline` and `candidate`."
        raise Invalid("candidate_since", f"A run could be on both sides. {mend}")


def _with_defaults(seen: Sequence[Version], baseline: str | None, candidate: str | None) -> tuple[str | None, ...]:
    if candidate is None:
        candidate = next((each for each in _newest_first(seen) if each != baseline), None)
    if baseline is None:
        its_environments = _traces_by_environment(seen, candidate)
        beside_it = [each for each in seen if each.environment in its_environments]
        baseline = _before(candidate, beside_it) or _before(candidate, seen)
    return baseline, candidate


def _before(version: str | None, seen: Iterable[Version]) -> str | None:
    """One that has sent nothing yet comes after them all."""
    names = _newest_first(seen)
    return next(iter(names[names.index(version) + 1 :] if version in names else names), None)


def _newest_first(seen: Iterable[Version]) -> list[str]:
    """By first appearance, since a canary and the version that it may replace are both still sending."""
    oldest_first = sorted(seen, key=lambda each: each.first_seen)
    return list(dict.fromkeys(each.version for each in oldest_first if each.version is not None))[::-1]


def _traces_by_environment(seen: Iterable[Version], version: str | None) -> Counter[str | None]:
    counts: Counter[str | None] = Counter()
    for each in seen:
        if version in (None, each.version):
            counts[each.environment] += each.traces
    return counts
