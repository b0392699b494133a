"""A webhook's deliveries. They are its queue, and afterwards its log."""

import secrets
from collections.abc import Mapping
from typing import Any, Literal

from pydantic import BaseModel, Field
from sqlalchemy import Connection, exists, select

from tracegrade.monitors.outbound.endpoint import Endpoints
from tracegrade.monitors.webhooks.tables import deliveries, webhooks
from tracegrade.store.errors import Conflict, NotFound
from tracegrade.store.paging import Page, PageRequest, fetch_page
from tracegrade.store.times import Timestamp

DeliveryState = Literal["pending", "delivered", "failed"]

WEBHOOKS = Endpoints(webhooks, "webhook")
LOGGED = 1000
_MOST_PENDING = 10_000


class Delivery(BaseModel):
    id: str = Field(description="Its `webhook-id` header, which is the same in every attempt.")
    type: Literal["alert.firing", "alert.resolved", "webhook.test"]
    alert_id: int | None
    state: DeliveryState
    attempts: int
    created_at: Timestamp
    tried_at: Timestamp | None
    next_try_at: Timestamp | None
    status: int | None = Field(description="The HTTP status of the last attempt.")
    error: str | None


class DeliveryRequest(PageRequest):
    state: DeliveryState | None = None


def enqueue_alert(connection: Connection, alert: Mapping[str, Any], now: int) -> None:
    """In the transaction that fires or resolves it, so that there is never the one without the other."""
    for webhook in WEBHOOKS.all_kept(connection):
        filters = ((alert[field], webhook.settings[f"{field}s"]) for field in ("kind", "service", "environment"))
        if all(value in wanted for value, wanted in filters if wanted):
            event = {"type": f"alert.{alert['state']}", "alert_id": alert["id"], "data": alert}
            add_delivery(connection, webhook.id, now, state="pending", next_try_at=now, **event)


def add_delivery(connection: Connection, webhook_id: int, now: int, **values: Any) -> Any:
    new = deliveries.insert().values(
        webhook_id=webhook_id, id=f"msg_{secrets.token_hex(16)}", attempts=0, created_at=now, **values
    )
    row = connection.execute(new.returning(deliveries)).one()
    own = deliveries.c.webhook_id == webhook_id
    for kept, these in ((LOGGED, deliveries.c.state != "pending"), (_MOST_PENDING, deliveries.c.state == "pending")):
        newest_over = select(deliveries.c.seq).where(own).order_by(deliveries.c.seq.desc()).offset(kept).limit(1)
        if (seq := connection.scalar(newest_over)) is None:
            break
        connection.execute(deliveries.delete().where(own, these, deliveries.c.seq <= seq))
    return row


def update_delivery(connection: Connection, delivery: Any, **values: Any) -> None:
    connection.execute(deliveries.update().where(deliveries.c.seq == delivery.seq).values(values))


def list_deliveries(connection: Connection, name: str, request: DeliveryRequest) -> Page[Delivery]:
    query = select(deliveries).where(deliveries.c.webhook_id == WEBHOOKS.named(connection, name).id)
    if request.state:
        query = query.where(deliveries.c.state == request.state)
    return fetch_page(connection, query, [deliveries.c.seq], request, lambda row: Delivery(**row._mapping))


def send_again(connection: Connection, name: str, delivery_id: str, now: int) -> Delivery:
    own = deliveries.c.webhook_id == WEBHOOKS.named(connection, name).id
    row = connection.execute(select(deliveries).where(own, deliveries.c.id == delivery_id).with_for_update()).first()
    if row is None:
        raise NotFound(f"Webhook '{name}' has no delivery '{delivery_id[:128]}'.")
    if row.state != "failed":
        raise Conflict(f"This delivery is {row.state}. Only one that has failed can be sent again.")
    later = (deliveries.c.alert_id == row.alert_id, deliveries.c.seq > row.seq, deliveries.c.state == "delivered")
    if row.alert_id and connection.scalar(select(exists().where(own, *later))):
        raise Conflict(f"The receiver has been told that alert {row.alert_id} is resolved. This would reopen it there.")
    afresh = {"state": "pending", "attempts": 0, "next_try_at": now}
    update_delivery(connection, row, **afresh)
    return Delivery(**{**row._mapping, **afresh})
