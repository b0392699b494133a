"""The body of a delivery, in each format."""

import html
import json
from typing import Any

from tracegrade.store.times import to_rfc3339

_LONGEST_SLACK_TEXT = 3000
_LINKED_TRACES = 5


def message_body(format: str, delivery: Any, public_url: str | None) -> bytes:
    alert = delivery.data
    links = None
    if public_url and delivery.alert_id:
        base = public_url.rstrip("/")
        links = {
            "alert": f"{base}/alerts/{delivery.alert_id}",
            "traces": [f"{base}/traces/{trace_id}" for trace_id in alert["trace_ids"]],
        }
    if format == "slack":
        return json.dumps(_slack_message(alert, links)).encode()
    event = {"type": delivery.type, "timestamp": to_rfc3339(delivery.created_at), "data": alert, "links": links}
    return json.dumps(event).encode()


def _slack_message(alert: Any, links: Any) -> dict[str, Any]:
    """Whatever a trace can have a say in goes into `plain_text`, where Slack finds no mention, link or markup."""
    title = "Tracegrade test"
    if "state" in alert:
        ending = f" ({alert['resolution']})" if alert["resolution"] else ""
        title = f"Tracegrade alert {alert['id']} ({alert['kind']}) is {alert['state']}{ending}"
    place = ", ".join(f"{name}: {alert[name]}" for name in ("service", "environment", "monitor") if alert.get(name))
    blocks: list[Any] = [
        {"type": "header", "text": _plain(title)},
        {"type": "section", "text": _plain(alert["message"])},
    ]
    if place:
        blocks.append({"type": "context", "elements": [_plain(place)]})
    if links:
        examples = (f"<{url}|Trace {number}>" for number, url in enumerate(links["traces"][:_LINKED_TRACES], 1))
        text = " · ".join([f"<{links['alert']}|Open the alert>", *examples])
        blocks.append({"type": "section", "text": {"type": "mrkdwn", "text": text}})
    # `text` is read as markup, and services that copy Slack's format find mentions in it, so it has only our words.
    return {"text": title, "blocks": blocks, "unfurl_links": False, "unfurl_media": False}


def _plain(text: str) -> dict[str, Any]:
    escaped = html.escape(text, quote=False)
    fitted = escaped if len(escaped) <= _LONGEST_SLACK_TEXT else escaped[: _LONGEST_SLACK_TEXT - 1] + "…"
    return {"type": "plain_text", "text": fitted, "emoji": False}
