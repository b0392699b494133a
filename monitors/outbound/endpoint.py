"""What webhooks and export destinations have in common: a name, a sealed URL and headers, and one sender at a time."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, Any

from pydantic import BaseModel, Field, SecretStr, field_validator
from sqlalchemy import ColumnElement, Connection, Table, select

from tracegrade.monitors.fields import Definition, HeaderName, Name, require_header_value, require_same_name
from tracegrade.monitors.outbound.address import require_allowed
from tracegrade.monitors.outbound.posting import Reply
from tracegrade.store.errors import Conflict, Invalid, NotFound
from tracegrade.store.times import MINUTE
from tracegrade.store.vault import Sealed, Vault

UNREADABLE = Reply("Its URL was encrypted under another secret key. Give it again.")

_LEASE = MINUTE  # well over a POST's deadline. After it, the work of a sender that died is taken up again
_OWN_HEADERS = ("host", "connection", "transfer-encoding", "content-length", "content-type", "content-encoding")
_HeaderValue = Annotated[SecretStr, Field(max_length=16_000)]


class EndpointEdit(Definition):
    name: Name | None = None
    url: SecretStr | None = Field(None, max_length=2000, description="Write-only. Left out of a PUT, it stays.")
    headers: dict[HeaderName, _HeaderValue] = Field(default_factory=dict, max_length=32, description="Likewise.")

    @field_validator("url")
    @classmethod
    def _can_be_posted_to(cls, secret: SecretStr | None) -> SecretStr | None:
        import httpx

        if secret is not None:
            try:
                url = httpx.URL(secret.get_secret_value())
                is_whole = url.scheme in ("http", "https") and url.host and 0 < (url.port or 80) < 2**16
            except (httpx.InvalidURL, UnicodeError):  # its words quote the URL
                is_whole = False
            if not is_whole:
                raise ValueError("Give a whole URL that starts with http:// or https://")
            if url.userinfo:
                raise ValueError("Give the user and password in an Authorization header, not in the URL")
            require_allowed(url.host)
        return secret

    @field_validator("headers")
    @classmethod
    def _can_be_sent(cls, headers: dict[str, SecretStr]) -> dict[str, SecretStr]:
        for name, secret in headers.items():
            if name.lower() in _OWN_HEADERS or name.lower().startswith("webhook-"):
                raise ValueError(f"Tracegrade sets {name} itself. Remove it")
            require_header_value(secret)
        return headers

    def given_secrets(self) -> dict[str, Any]:
        """In the clear."""
        given: dict[str, Any] = {name: each.get_secret_value() for name, each in self if isinstance(each, SecretStr)}
        if "headers" in self.model_fields_set:
            given["headers"] = {name: value.get_secret_value() for name, value in self.headers.items()}
        return given


class EndpointView(BaseModel):
    name: str
    host: str = Field(description="All that is shown of the URL.")
    header_names: list[str]


@dataclass(frozen=True)
class Endpoints:
    table: Table
    noun: str

    def find(self, connection: Connection, name: str) -> Any:
        return connection.execute(select(self.table).where(self.table.c.name == name)).first()

    def named(self, connection: Connection, name: str) -> Any:
        if (row := self.find(connection, name)) is None:
            raise NotFound(f"There is no {self.noun} named '{name[:128]}'.")
        return row

    def all_kept(self, connection: Connection) -> list[Any]:
        """Each one's id and settings. None can be deleted until the transaction ends."""
        query = select(self.table.c.id, self.table.c.settings).order_by(self.table.c.id)
        return list(connection.execute(query.with_for_update(read=True, key_share=True)))

    def create(
        self, connection: Connection, vault: Vault, name: str, settings: Mapping[str, Any], secrets: Mapping[str, Any]
    ) -> None:
        if self.find(connection, name):
            raise Conflict(f"A {self.noun} named '{name}' exists. Choose another name, or change that one with PUT.")
        connection.execute(self.table.insert().values(name=name, settings=settings, **_sealed(vault, secrets)))

    def replace(
        self, connection: Connection, vault: Vault, row: Any, settings: Mapping[str, Any], secrets: Mapping[str, Any]
    ) -> None:
        """The edit may be the mend, so any wait is over."""
        values = {"settings": settings, "wait_until": 0, **_sealed(vault, secrets)}
        connection.execute(self.table.update().where(self.table.c.id == row.id).values(values))

    def delete(self, connection: Connection, name: str) -> None:
        connection.execute(self.table.delete().where(self.table.c.id == self.named(connection, name).id))

    def is_free(self, now: int) -> ColumnElement[bool]:
        return (self.table.c.leased_until <= now) & (self.table.c.wait_until <= now)

    def claim(self, connection: Connection, endpoint_id: int, now: int) -> Any:
        """Its row, unless another sender has it or it must wait."""
        taking = self.table.update().where(self.table.c.id == endpoint_id, self.is_free(now))
        return connection.execute(taking.values(leased_until=now + _LEASE).returning(self.table)).first()

    def release(self, connection: Connection, claimed: Any, **values: Any) -> bool:
        """False if it has been deleted meanwhile, or has passed to another sender."""
        own = (self.table.c.id == claimed.id, self.table.c.leased_until == claimed.leased_until)
        return bool(connection.execute(self.table.update().where(*own).values(leased_until=0, **values)).rowcount)


def stored_secrets(vault: Vault, row: Any) -> dict[str, Any]:
    """Empty if they were encrypted under another key."""
    try:
        return dict(vault.open(row.sealed))
    except Sealed:
        return {}


def edited_secrets(vault: Vault, row: Any, edit: EndpointEdit) -> dict[str, Any]:
    require_same_name(edit.name, row.name)
    stored, given = stored_secrets(vault, row), edit.given_secrets()
    if not stored and "url" not in given:
        raise Invalid("url", "The stored one was encrypted under another secret. Give it again.")
    if row.header_names and "headers" not in given and given.get("url") not in (None, stored.get("url")):
        raise Invalid("headers", "A stored secret is never sent to a new address. Give them again, or clear them.")
    return stored | given


def _sealed(vault: Vault, secrets: Mapping[str, Any]) -> dict[str, Any]:
    import httpx

    if "url" not in secrets:
        raise Invalid("url", "This field is required.")
    whole = {"headers": {}, **secrets}
    return {"sealed": vault.seal(whole), "host": httpx.URL(secrets["url"]).host, "header_names": [*whole["headers"]]}
