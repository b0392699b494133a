"""What judges' calls have used, by monitor and day and by run, and the daily budget that bounds it."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from pydantic import BaseModel, Field
from sqlalchemy import BigInteger, Connection, cast, func, select

from tracegrade.evaluators.models import Price
from tracegrade.evaluators.outcomes import Failure, Usage
from tracegrade.monitors.monitor import Monitor
from tracegrade.monitors.tables import USAGE_COLUMNS, runs, spending
from tracegrade.store.bulk import adding, insert_rows
from tracegrade.store.times import DAY, MINUTE, SECOND, Timestamp

NANODOLLARS = 10**9

_CATCH_UP_TIME = 3 * 3600 * SECOND
_MOST_IN_ONE_CALL = 10**14  # so that no provider's word can overflow a sum
_AMOUNTS = ("charged_cost", "charged_calls", *USAGE_COLUMNS)
_ADD = adding(spending, _AMOUNTS)
_ADD += ", refused_at = coalesce(excluded.refused_at, spending.refused_at)"


class UsageView(BaseModel):
    calls: int = Field(description="That were answered, and so paid for.")
    input_tokens: int
    output_tokens: int
    cost_usd: float | None = Field(description="Of the calls that have a price. Null if none of them has.")
    unpriced_calls: int


class BudgetView(BaseModel):
    used_usd: float = Field(description="With what is reserved for calls in flight.")
    used_calls: int = Field(description="To models that have no price.")
    resets_at: Timestamp


@dataclass(frozen=True, slots=True)
class Charge:
    """What a call takes from a day's budget: dollars if its model has a price, or else one call."""

    cost: int = 0
    calls: int = 0

    @staticmethod
    def at(price: Price | None, input_tokens: int, output_tokens: int) -> "Charge":
        return Charge(_nanodollars(price.cost(input_tokens, output_tokens))) if price else Charge(calls=1)


@dataclass(frozen=True, slots=True)
class Bill:
    """How a call that had a reservation ended."""

    run_id: int
    reserved: Charge
    usage: Usage | None  # None: it was not answered
    may_be_billed: bool = False


class Budget:
    """One monitor's budget for one day. Whoever changes it holds the monitor's lock."""

    def __init__(self, connection: Connection, monitor: Monitor, now: int) -> None:
        self._monitor = monitor
        self._now = now
        self.day = now // DAY
        query = select(spending.c.charged_cost, spending.c.charged_calls, spending.c.refused_at)
        row = connection.execute(query.where(spending.c.monitor_id == monitor.id, spending.c.day == self.day)).first()
        self._used = self._stored = Charge(row.charged_cost, row.charged_calls) if row else Charge()
        self._refused_at: int = (row.refused_at if row else None) or 0

    def reserve(self, charge: Charge, catching_up: bool) -> Failure | None:
        if not self._allows(charge, catching_up):
            return self._refusal(charge)
        self._used = Charge(self._used.cost + charge.cost, self._used.calls + charge.calls)
        return None

    def has_room_to_catch_up(self, charge: Charge) -> bool:
        """Not just after a refusal, or a nearly spent budget would have its whole backlog read and refused."""
        return self._now - self._refused_at >= MINUTE and self._allows(charge, catching_up=True)

    def _allows(self, charge: Charge, catching_up: bool) -> bool:
        """New traces come first, so older work gets only what the day's last hours find unspent."""
        share = 1.0
        if catching_up and not self._monitor.is_past:
            share = max(1 - (DAY - self._now % DAY) / _CATCH_UP_TIME, 0)
        limits = self._monitor.definition
        if charge.calls:
            return self._used.calls + charge.calls <= round(limits.daily_budget_calls * share)
        return not charge.cost or self._used.cost + charge.cost <= limits.daily_budget_usd * NANODOLLARS * share

    def save(self, connection: Connection) -> None:
        more = Counter(
            charged_cost=self._used.cost - self._stored.cost, charged_calls=self._used.calls - self._stored.calls
        )
        _add(connection, self._monitor.id, self.day, more, self._now if self._refused_at == self._now else None)

    def view(self) -> BudgetView:
        return BudgetView(
            used_usd=self._used.cost / NANODOLLARS, used_calls=self._used.calls, resets_at=(self.day + 1) * DAY
        )

    def _refusal(self, charge: Charge) -> Failure:
        limits = self._monitor.definition
        if charge.cost > limits.daily_budget_usd * NANODOLLARS:
            cause = (
                f"This one call may cost up to {charge.cost / NANODOLLARS:.2g} USD, which is more than the monitor's "
                f"daily_budget_usd of {limits.daily_budget_usd:g}. Raise that, or lower the judge's max_tokens."
            )
            return Failure("over_budget", cause, can_pass=True, retry_after=7 * DAY / SECOND)
        self._refused_at = self._now
        cause = (
            f"The monitor has used its daily_budget_calls of {limits.daily_budget_calls:,}, as its model has no price."
            if charge.calls
            else f"This call may cost up to {charge.cost / NANODOLLARS:.2g} USD, which is more than is left of the "
            f"monitor's daily_budget_usd of {limits.daily_budget_usd:g}."
        )
        mend = "It is judged with what later days leave over, or at once if the budget is raised."
        return Failure("over_budget", f"{cause} {mend}", can_pass=True)


def settle_bills(connection: Connection, monitor_id: int, day: int, bills: Sequence[Bill]) -> None:
    """Put what the calls really cost in place of what was reserved. Where that is unknown, the reservation stands."""
    by_day: Counter[str] = Counter()
    by_run: dict[int, Counter[str]] = {}
    for bill in bills:
        usage, charged = bill.usage, bill.reserved
        if usage is None and not bill.may_be_billed:
            charged = Charge()
        elif usage and usage.cost_usd is not None:
            charged = Charge(_nanodollars(usage.cost_usd))
        by_day.update(charged_cost=charged.cost - bill.reserved.cost, charged_calls=charged.calls - bill.reserved.calls)
        if usage:
            used = {
                "calls": 1,
                "input_tokens": _bounded(usage.input_tokens or 0),
                "output_tokens": _bounded(usage.output_tokens or 0),
                "cost": 0 if usage.cost_usd is None else charged.cost,
                "unpriced_calls": int(usage.cost_usd is None),
            }
            by_day.update(used)
            by_run.setdefault(bill.run_id, Counter()).update(used)
    _add(connection, monitor_id, day, by_day)
    for run_id, more in by_run.items():
        added = {name: runs.c[name] + more[name] for name in USAGE_COLUMNS}
        connection.execute(runs.update().where(runs.c.id == run_id).values(added))


def usage_of_monitor(connection: Connection, monitor_id: int) -> UsageView:
    sums = (cast(func.coalesce(func.sum(spending.c[name]), 0), BigInteger).label(name) for name in USAGE_COLUMNS)
    return usage_in(connection.execute(select(*sums).where(spending.c.monitor_id == monitor_id)).one())


def usage_in(row: Any) -> UsageView:
    cost_usd = None if row.calls and row.calls == row.unpriced_calls else row.cost / NANODOLLARS
    return UsageView(cost_usd=cost_usd, **{name: getattr(row, name) for name in USAGE_COLUMNS if name != "cost"})


def _add(connection: Connection, monitor_id: int, day: int, more: Counter[str], refused_at: int | None = None) -> None:
    if refused_at or any(more.values()):
        row = (monitor_id, day, *(more[name] for name in _AMOUNTS), refused_at)
        insert_rows(connection, spending, [row], on_conflict=f"(monitor_id, day) {_ADD}")


def _nanodollars(cost_usd: float) -> int:
    return _bounded(cost_usd * NANODOLLARS)


def _bounded(amount: float) -> int:
    return round(min(max(amount, 0), _MOST_IN_ONE_CALL))
