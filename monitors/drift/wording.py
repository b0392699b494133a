"""An incident as an alert."""

from collections.abc import Mapping
from typing import Any

from tracegrade.monitors.alerts.alert import Alarm
from tracegrade.monitors.drift.signals import Kind
from tracegrade.monitors.drift.stream import Incident, Movement
from tracegrade.store.times import to_rfc3339

# What is said of the runs before a change, and of those after.
_PHRASES: dict[Kind, tuple[str, str]] = {
    "tool_share": ("{name}: called in {before} of runs", "{after} of {runs} runs"),
    "tool_failure_rate": ("{name}: failed in {before} of the runs that called it", "{after} of {runs} runs"),
    "failure_rate": ("Failed runs: {before} of runs", "{after} of {runs} runs"),
    "pass_rate": ("{name}: passed in {before} of runs", "{after} of {runs} runs"),
    "llm_calls": ("LLM calls: {before} a run", "{after} in {runs} runs"),
    "tokens": ("Tokens: {before} a run", "{after} in {runs} runs"),
    "latency_ms": ("Latency: {before} ms a run", "{after} ms in {runs} runs"),
}


def alarm_of(incident: Incident, service: str, environment: str | None, trace_ids: Mapping[int, str]) -> Alarm:
    lead = incident.changes[0].signal
    before, after = ([trace_ids[key] for key in side if key in trace_ids] for side in incident.examples)
    alerting = {change.signal for change in incident.changes}
    others = [moved for moved in incident.alongside if moved.signal not in alerting]
    return Alarm(
        service=service,
        environment=environment,
        monitor=lead.monitor or None,
        subject=lead.subject,
        message=_message(incident),
        trace_ids=after + before,
        details={
            "changed_at": to_rfc3339(incident.at[0]),
            "with_release": incident.is_release,
            "before": {"versions": incident.versions_before, "trace_ids": before},
            "after": {"versions": incident.versions_after, "trace_ids": after},
            "signals": [_figures(moved, moved.signal in alerting) for moved in (*incident.changes, *others)],
            "causes": incident.causes,
        },
    )


def _message(incident: Incident) -> str:
    lead = incident.changes[0]
    spelt = _amount if lead.signal.is_amount else _share
    figures = {"before": spelt(lead.before.value), "after": spelt(lead.after.value), "runs": f"{lead.after.runs:,}"}
    opening, closing = (phrase.format(name=lead.signal.name, **figures) for phrase in _PHRASES[lead.signal.kind])
    if incident.is_release:
        message = f"{opening} {_on(incident.versions_before)}, {closing} {_on(incident.versions_after)}."
    else:
        message = f"{opening} before {to_rfc3339(incident.at[0])[:16].replace('T', ' ')} UTC, {closing} since."
    causes = [name.replace("_", " ") for name, found in (incident.causes or {}).items() if found["changed"]]
    return f"{message} The {' and the '.join(causes)} changed." if causes else message


def _on(versions: list[str | None]) -> str:
    if versions == [None]:
        return "with no version"
    return "on " + " to ".join(version or "no version" for version in versions)


def _share(value: float) -> str:
    is_nearly_whole = 0 < value < 0.01 or 0.99 < value < 1
    return f"{value:.1%}" if is_nearly_whole else f"{value:.0%}"


def _amount(value: float) -> str:
    return f"{value:,.0f}" if value >= 10 else f"{value:.2g}"


def _figures(moved: Movement, alerts: bool) -> dict[str, Any]:
    return {
        "signal": moved.signal.kind,
        "subject": moved.signal.subject,
        "monitor": moved.signal.monitor or None,
        "alerting": alerts,
        "before": {"value": round(moved.before.value, 4), "runs": moved.before.runs},
        "after": {"value": round(moved.after.value, 4), "runs": moved.after.runs},
    }
