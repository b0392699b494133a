"""What each table shows."""

from operator import itemgetter
from typing import Any

from tracegrade.api.cli.output import Column, dollars
from tracegrade.evaluators.rules.wording import counted


def _field(name: str, **more: Any) -> Column:
    return Column(name.upper(), itemgetter(name), **more)


def _time(moment: str) -> str:
    return f"{moment[:19]}Z"


def _progress(run: Any) -> str:
    done, total = run["progress"]["done"], run["progress"]["total"]
    return f"{done}/{'?' if total is None else total}"


def _health(health: Any) -> str:
    return f"{health['state']} ({health['reason']})" if health["reason"] else str(health["state"])


def _budget(monitor: Any) -> str | None:
    if not monitor["providers"]:
        return None
    used, held = monitor["budget"], monitor["backlog"]["over_budget"]
    parts = [f"{dollars(used['used_usd'])}/{dollars(monitor['daily_budget_usd'])}"]
    parts += [f"{used['used_calls']}/{monitor['daily_budget_calls']} calls"] if used["used_calls"] else []
    return ", ".join([*parts, f"{held} over budget"] if held else parts)


def cost(usage: Any) -> str:
    unpriced = counted(usage["unpriced_calls"], "unpriced call")
    if usage["cost_usd"] is None:
        return unpriced if usage["unpriced_calls"] else dollars(0)
    return dollars(usage["cost_usd"]) + (f" and {unpriced}" if usage["unpriced_calls"] else "")


def reasons(run: Any) -> str:
    return ", ".join(f"{reason} {count}" for reason, count in run["reasons"].items())


def _price(provider: Any) -> str | None:
    price = provider["price_in_use"]
    return price and f"{dollars(price['input'])}/{dollars(price['output'])}"


def _outcome(result: Any) -> str:
    if result["status"] == "scored":
        return "passed" if result["passed"] else "failed"
    return f"{result['status']}: {result['reason']}"


TRACES = (
    _field("trace_id"),
    Column("STARTED", lambda trace: _time(trace["start_time"]), needs_width=110),
    _field("service", prose=True),
    Column("STATE", lambda trace: "error" if trace["error"] else trace["state"]),
    _field("score"),
    _field("passed", needs_width=120),
    _field("input", prose=True),
    _field("output", prose=True, needs_width=140),
)
MONITORS = (
    _field("name"),
    _field("type"),
    _field("state"),
    Column("LAST_RUN", lambda monitor: (run := monitor["last_run"]) and f"{run['status']} {_progress(run)}"),
    Column("RAN_AT", lambda monitor: (run := monitor["last_run"]) and _time(run["created_at"]), needs_width=120),
    Column("BUDGET_TODAY", _budget),
    Column(
        "PROVIDERS",
        lambda monitor: ", ".join(f"{each['provider']} {_health(each)}" for each in monitor["providers"]),
        prose=True,
    ),
)
RUNS = (
    _field("id"),
    Column("CREATED", lambda run: _time(run["created_at"]), needs_width=100),
    _field("trigger"),
    _field("status"),
    Column("TRACES", _progress),
    _field("scored"),
    _field("skipped"),
    _field("errors"),
    Column("COST", lambda run: cost(run["usage"])),
    Column("REASONS", reasons, prose=True, needs_width=120),
)
_RESULT = (
    _field("evaluator"),
    _field("target", prose=True, needs_width=140),
    _field("score"),
    Column("OUTCOME", _outcome),
)
MONITOR_RESULTS = (_field("trace_id"), *_RESULT, _field("explanation", prose=True, needs_width=100))
TRACE_RESULTS = (_field("monitor"), *_RESULT, _field("explanation", prose=True))
EVALUATORS = (
    _field("name"),
    _field("kind"),
    _field("builtin"),
    _field("version"),
    Column("LEVELS", lambda evaluator: ",".join(evaluator["levels"]), needs_width=100),
    _field("description", prose=True),
)
PROVIDERS = (
    _field("name"),
    _field("model"),
    _field("api_base", prose=True, needs_width=100),
    Column("KEY", itemgetter("has_api_key")),
    Column("PRICE_IN/OUT", _price),
    Column("HEALTH", lambda provider: _health(provider["health"])),
)
