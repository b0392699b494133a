"""Send deliveries: one at a time to each webhook, at least once, and an alert's firing before its resolving."""

import logging
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from sqlalchemy import Connection, Select, exists, select

from tracegrade.monitors.outbound.endpoint import UNREADABLE, stored_secrets
from tracegrade.monitors.outbound.posting import Poster, Reply
from tracegrade.monitors.webhooks.deliveries import WEBHOOKS, Delivery, add_delivery, update_delivery
from tracegrade.monitors.webhooks.messages import message_body
from tracegrade.monitors.webhooks.signing import signature_headers
from tracegrade.monitors.webhooks.tables import deliveries, webhooks
from tracegrade.store.database import Database
from tracegrade.store.times import MINUTE, SECOND
from tracegrade.store.vault import Vault

MOST_ATTEMPTS = 34  # about a day
_FIRST_WAIT = 5 * SECOND
_LONGEST_WAIT = 60 * MINUTE

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class WebhookSender:
    database: Database
    vault: Vault
    clock: Callable[[], int]
    public_url: str | None = None
    poster: Poster = field(default_factory=Poster)

    def due(self, connection: Connection) -> list[int]:
        now = self.clock()
        query = select(webhooks.c.id).where(WEBHOOKS.is_free(now), _ready(webhooks.c.id, now).exists())
        return list(connection.scalars(query))

    def send_next(self, webhook_id: int) -> bool:
        """Returns whether there was anything to send."""
        with self.database.write() as connection:
            if (webhook := WEBHOOKS.claim(connection, webhook_id, self.clock())) is None:
                return False
            first = _ready(webhook_id, self.clock()).order_by(deliveries.c.seq).limit(1)
            if (delivery := connection.execute(first).first()) is None:
                WEBHOOKS.release(connection, webhook)
                return False
        reply, now = self._post(webhook, delivery), self.clock()
        outcome = _outcome(delivery, reply, now, MOST_ATTEMPTS)
        with self.database.write() as connection:
            if WEBHOOKS.release(connection, webhook, wait_until=now + reply.retry_after if reply.retry_after else 0):
                update_delivery(connection, delivery, **outcome)
        if outcome["state"] == "failed":
            log.warning("Webhook %s was not told of alert %s: %s", webhook.name, delivery.alert_id, reply.error)
        return True

    def send_test(self, name: str) -> Delivery:
        """At once, and only once."""
        test = {"type": "webhook.test", "data": {"message": f"This is a test of the webhook {name}."}}
        with self.database.write() as connection:
            webhook = WEBHOOKS.named(connection, name)
            delivery = add_delivery(connection, webhook.id, self.clock(), state="failed", **test)  # until it arrives
        outcome = _outcome(delivery, self._post(webhook, delivery), self.clock(), most_attempts=1)
        with self.database.write() as connection:
            update_delivery(connection, delivery, **outcome)
        return Delivery(**{**delivery._mapping, **outcome})

    def _post(self, webhook: Any, delivery: Any) -> Reply:
        if not (secrets := stored_secrets(self.vault, webhook)):
            return UNREADABLE
        body, now = message_body(webhook.settings["format"], delivery, self.public_url), self.clock()
        own = {"content-type": "application/json"} | signature_headers(secrets["secret"], delivery.id, body, now)
        return self.poster.post(secrets["url"], secrets["headers"] | own, body, now)


def _ready(webhook_id: Any, now: int) -> Select[*tuple[Any, ...]]:
    earlier = deliveries.alias("earlier")
    is_preceded = exists().where(
        earlier.c.webhook_id == deliveries.c.webhook_id,
        earlier.c.state == "pending",
        earlier.c.alert_id == deliveries.c.alert_id,
        earlier.c.seq < deliveries.c.seq,
    )
    is_due = (deliveries.c.state == "pending", deliveries.c.next_try_at <= now)
    return select(deliveries).where(deliveries.c.webhook_id == webhook_id, *is_due, ~is_preceded)


def _outcome(delivery: Any, reply: Reply, now: int, most_attempts: int) -> dict[str, Any]:
    attempts = delivery.attempts + 1
    goes_on = reply.error and reply.can_pass and attempts < most_attempts
    wait = max(min(_FIRST_WAIT * 2**delivery.attempts, _LONGEST_WAIT), reply.retry_after)
    return {
        "state": "pending" if goes_on else "failed" if reply.error else "delivered",
        "attempts": attempts,
        "tried_at": now,
        "next_try_at": now + wait if goes_on else None,
        "status": reply.status,
        "error": reply.error,
    }
