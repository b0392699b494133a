"""Stored webhooks. The URL, headers and signing secret go in, are encrypted, and never come out."""

from typing import Any, Literal

from pydantic import BaseModel, Field, SecretStr, field_validator
from sqlalchemy import Connection, func, select

from tracegrade.monitors.alerts.alert import Kind
from tracegrade.monitors.fields import Label, Name
from tracegrade.monitors.outbound.endpoint import EndpointEdit, EndpointView, edited_secrets, stored_secrets
from tracegrade.monitors.webhooks.deliveries import WEBHOOKS, Delivery
from tracegrade.monitors.webhooks.signing import key_in, new_secret
from tracegrade.monitors.webhooks.tables import deliveries, webhooks
from tracegrade.store.errors import Invalid
from tracegrade.store.paging import Page, PageRequest, fetch_page
from tracegrade.store.vault import Vault


class WebhookSettings(BaseModel):
    format: Literal["json", "slack"] = "json"
    kinds: list[Kind] = Field([], max_length=100, description="Only alerts of these kinds. Empty takes all.")
    services: list[Label] = Field([], max_length=100, description="Likewise.")
    environments: list[Label] = Field([], max_length=100, description="Likewise.")


class WebhookEdit(EndpointEdit, WebhookSettings):
    secret: SecretStr | None = Field(None, max_length=128, description="Signs deliveries. Write-only, like `url`.")

    @field_validator("secret")
    @classmethod
    def _holds_a_key(cls, secret: SecretStr | None) -> SecretStr | None:
        if secret is not None:
            key_in(secret.get_secret_value())
        return secret

    def settings(self) -> dict[str, Any]:
        return self.model_dump(include=set(WebhookSettings.model_fields))


class NamedWebhook(WebhookEdit):
    name: Name


class WebhookView(WebhookSettings, EndpointView):
    pending: int
    failed: int = Field(description="Among the deliveries in its log.")
    last_delivery: Delivery | None


class CreatedWebhook(WebhookView):
    secret: str | None = Field(description="The signing secret, if it was made here. It is never shown again.")


def list_webhooks(connection: Connection, page: PageRequest) -> Page[WebhookView]:
    def build(row: Any) -> WebhookView:
        return _view(connection, row)

    return fetch_page(connection, select(webhooks), [webhooks.c.name], page, build, descending=False)


def get_webhook(connection: Connection, name: str) -> WebhookView:
    return _view(connection, WEBHOOKS.named(connection, name))


def create_webhook(connection: Connection, vault: Vault, webhook: NamedWebhook) -> CreatedWebhook:
    made = None if webhook.secret else new_secret()
    WEBHOOKS.create(connection, vault, webhook.name, webhook.settings(), {"secret": made} | webhook.given_secrets())
    return CreatedWebhook(**dict(get_webhook(connection, webhook.name)), secret=made)


def replace_webhook(connection: Connection, vault: Vault, name: str, edit: WebhookEdit, now: int) -> WebhookView:
    row = WEBHOOKS.named(connection, name)
    if "secret" not in (secrets := edited_secrets(vault, row, edit)):
        raise Invalid("secret", "The stored one was encrypted under another secret. Give it again, or a new one.")
    WEBHOOKS.replace(connection, vault, row, edit.settings(), secrets)
    waiting = (deliveries.c.webhook_id == row.id, deliveries.c.state == "pending")
    connection.execute(deliveries.update().where(*waiting).values(next_try_at=now))
    return get_webhook(connection, name)


def changed_fields(vault: Vault, row: Any, edit: WebhookEdit) -> list[str]:
    before, after = row.settings | stored_secrets(vault, row), edit.settings() | edit.given_secrets()
    return [field for field, value in after.items() if before.get(field) != value]


def webhook_outlines(connection: Connection) -> list[tuple[str, WebhookSettings, list[str]]]:
    """Each one's name, its settings, and the names of its secrets."""
    return [
        (row.name, WebhookSettings(**row.settings), ["url", "secret", *(f"headers.{h}" for h in row.header_names)])
        for row in sorted(connection.execute(select(webhooks)), key=lambda row: row.name)
    ]


def _view(connection: Connection, row: Any) -> WebhookView:
    own = deliveries.c.webhook_id == row.id
    counts = dict(
        connection.execute(select(deliveries.c.state, func.count()).where(own).group_by(deliveries.c.state)).all()
    )
    last = connection.execute(select(deliveries).where(own).order_by(deliveries.c.seq.desc()).limit(1)).first()
    return WebhookView(
        **row._mapping,
        **row.settings,
        pending=counts.get("pending", 0),
        failed=counts.get("failed", 0),
        last_delivery=Delivery(**last._mapping) if last else None,
    )
