"""The two transactions around a judge's call: one that lets it go ahead, and one that records how it ended."""

from collections.abc import Sequence
from dataclasses import dataclass

from sqlalchemy import Connection

from tracegrade.evaluators.judge.client import Completion
from tracegrade.evaluators.outcomes import Failure
from tracegrade.monitors.judging.verdict_cache import completion_in, find_verdicts, remember_verdicts
from tracegrade.monitors.monitor import select_monitors
from tracegrade.monitors.provider_health import health_of, record_calls
from tracegrade.monitors.spending import Bill, Budget, Charge, settle_bills
from tracegrade.monitors.tables import monitors
from tracegrade.store.bulk import grouped, one_of

# Never stored: the judgement was cancelled, paused or edited before its call was made.
WITHDRAWN = Failure("withdrawn", "The call is no longer wanted.")


@dataclass(frozen=True, slots=True)
class Payer:
    monitor_id: int
    run_id: int
    trace_key: int
    bypass_cache: bool
    catching_up: bool  # it was over an earlier budget


@dataclass(frozen=True, slots=True)
class Call:
    payer: Payer
    provider: str
    cache_key: bytes
    most: Charge


@dataclass(frozen=True, slots=True)
class EndedCall:
    call: Call
    day: int  # of its reservation
    reply: Completion | Failure | None  # None: it was never sent
    has_verdict: bool = False
    counts_against_provider: bool = False


def admit_calls(connection: Connection, calls: Sequence[Call], now: int) -> list[Completion | Failure | int]:
    """For each call a cached reply, a refusal, or else the day whose budget now holds a reservation for it."""
    paying = select_monitors(connection, one_of(monitors.c.id, {call.payer.monitor_id for call in calls}), lock=True)
    budgets = {monitor.id: Budget(connection, monitor, now) for monitor in paying if not monitor.paused}
    refusals = {name: health_of(connection, name).refusal(now) for name in {call.provider for call in calls}}
    cached = find_verdicts(connection, {call.cache_key for call in calls})

    def admit(call: Call) -> Completion | Failure | int:
        payer, row = call.payer, cached.get(call.cache_key)
        if row and (row.run_id == payer.run_id or not payer.bypass_cache):
            return completion_in(row)
        if (budget := budgets.get(payer.monitor_id)) is None:
            return WITHDRAWN
        return refusals[call.provider] or budget.reserve(call.most, payer.catching_up) or budget.day

    answers = [admit(call) for call in calls]
    for budget in budgets.values():
        budget.save(connection)
    return answers


def record_ends(connection: Connection, ends: Sequence[EndedCall], now: int) -> list[bool]:
    """For each, whether its provider has now come out of a rest."""
    by_budget = grouped(ends, lambda end: (end.call.payer.monitor_id, end.day))
    paying = select_monitors(connection, one_of(monitors.c.id, {key[0] for key in by_budget}), lock=True)
    for (monitor_id, day), own in by_budget.items():
        if any(monitor.id == monitor_id for monitor in paying):
            settle_bills(connection, monitor_id, day, [_bill(end) for end in own])
    recovered = set()
    by_provider = grouped((end for end in ends if end.reply), lambda end: end.call.provider)
    for provider, own in sorted(by_provider.items()):  # one order, so no deadlock
        how = [(end.reply if isinstance(end.reply, Failure) else None, end.counts_against_provider) for end in own]
        if record_calls(connection, provider, how, now):
            recovered.add(provider)
    remember_verdicts(
        connection,
        [
            (end.call.cache_key, end.call.payer.trace_key, end.call.payer.run_id, end.reply)
            for end in ends
            if end.has_verdict and isinstance(end.reply, Completion)
        ],
    )
    return [end.call.provider in recovered for end in ends]


def _bill(end: EndedCall) -> Bill:
    if isinstance(end.reply, Completion):
        return Bill(end.call.payer.run_id, end.call.most, end.reply.usage)
    # A call that we gave up on may still have been finished, and billed.
    return Bill(
        end.call.payer.run_id, end.call.most, None, may_be_billed=bool(end.reply and end.reply.reason == "timeout")
    )
