"""Stored providers: where a judge's model is, and the key to it. A key goes in, and never comes out."""

from typing import Annotated, Any, Self
from urllib.parse import urlsplit

from pydantic import BaseModel, Field, SecretStr, StringConstraints, field_validator, model_validator
from sqlalchemy import Connection, select

from tracegrade.monitors.fields import Definition, Name, require_same_name
from tracegrade.monitors.monitor import monitors_using, names_of, retry_judges_now
from tracegrade.monitors.tables import providers
from tracegrade.store.errors import Conflict, Invalid, NotFound
from tracegrade.store.paging import Page, PageRequest, fetch_page

# The litellm routes that authenticate with the key they are given and with nothing else. Others also look for
# credentials in the environment, in files or at a cloud's metadata service, and would send those to `api_base`.
ROUTES_WITH_OWN_ADDRESS = (
    *("openai", "azure", "azure_ai", "anthropic", "gemini", "ollama", "ollama_chat", "hosted_vllm", "litellm_proxy"),
    *("openrouter", "groq", "mistral", "deepseek", "together_ai", "xai", "lm_studio"),
)
_SECRET_FIELDS = {"api_key", "headers"}
_HeaderName = Annotated[str, StringConstraints(pattern=r"^[A-Za-z0-9_-]{1,128}$")]


class ProviderSettings(BaseModel):
    model: str = Field(min_length=1, max_length=256, description="In litellm's spelling, such as openai/gpt-4o-mini.")
    api_base: str | None = Field(None, max_length=2000, description="With this, no key of the server's is ever sent.")
    api_version: str | None = Field(None, max_length=64)
    max_concurrency: int = Field(8, ge=1, le=1000, description="Calls in flight at once, for each worker.")


class ProviderEdit(Definition, ProviderSettings):
    name: Name | None = None
    api_key: SecretStr | None = Field(None, max_length=16_000, description="Write-only. Left out of a PUT, it stays.")
    headers: dict[_HeaderName, SecretStr] = Field(
        default_factory=dict, max_length=32, description="Write-only, likewise."
    )

    @field_validator("model")
    @classmethod
    def _names_a_model(cls, model: str) -> str:
        if not all(model.split("/")) or model != model.strip():
            raise ValueError("Give VENDOR/MODEL, such as openai/gpt-4o-mini")
        return model

    @field_validator("api_base")
    @classmethod
    def _plain_url(cls, api_base: str | None) -> str | None:
        url = urlsplit(api_base or "")
        if api_base is not None and (url.scheme not in ("http", "https") or not url.hostname):
            raise ValueError("Give an http or https URL, such as http://127.0.0.1:8080/v1")
        if url.username or url.password or url.query:
            raise ValueError("This URL is shown to users, so it takes no password or query. Use api_key or headers")
        return api_base

    @field_validator("api_key", "headers")
    @classmethod
    def _fits_in_a_header(cls, secret: Any) -> Any:
        for value in secret.values() if isinstance(secret, dict) else filter(None, [secret]):
            text = value.get_secret_value()
            if not (text.isascii() and text.isprintable()) or text != text.strip():
                raise ValueError("Give printable ASCII, with no line break and no space at either end")
            if text.startswith(("os.environ/", "oidc/")):  # litellm would look these up on the server
                raise ValueError("Give the value itself, not a reference to the server's environment")
        return secret

    def secret_values(self) -> dict[str, Any]:
        headers = {name: value.get_secret_value() for name, value in self.headers.items()}
        return {"api_key": self.api_key.get_secret_value() or None if self.api_key else None, "headers": headers}


class Provider(ProviderEdit):
    name: Name

    @model_validator(mode="after")
    def _keeps_server_keys_at_home(self) -> Self:
        if self.api_base and route_of(self.model) not in ROUTES_WITH_OWN_ADDRESS:
            raise Invalid(
                "model",
                f"With api_base, start the model with one of {'/, '.join(ROUTES_WITH_OWN_ADDRESS)}/. "
                "For any OpenAI-compatible server, write openai/MODEL.",
            )
        return self


class ProviderView(ProviderSettings):
    name: str
    has_api_key: bool
    header_names: list[str]


def route_of(model: str) -> str:
    """litellm takes a bare model name for OpenAI's, and so do we."""
    return model.partition("/")[0] if "/" in model else "openai"


def find_provider(connection: Connection, name: str) -> Provider | None:
    row = connection.execute(select(providers).where(providers.c.name == name)).first()
    return Provider(name=row.name, **row.settings, **row.secrets) if row else None


def provider_names(connection: Connection) -> list[str]:
    return list(connection.scalars(select(providers.c.name)))


def list_providers(connection: Connection, page: PageRequest) -> Page[ProviderView]:
    return fetch_page(connection, select(providers), [providers.c.name], page, _view, descending=False)


def get_provider(connection: Connection, name: str) -> ProviderView:
    return _view(_row(connection, name))


def create_provider(connection: Connection, provider: Provider) -> ProviderView:
    if find_provider(connection, provider.name):
        raise Conflict(f"A provider named '{provider.name}' exists. Choose another name, or change that one with PUT.")
    connection.execute(providers.insert().values(name=provider.name, **_stored(provider)))
    return get_provider(connection, provider.name)


def replace_provider(connection: Connection, name: str, edit: ProviderEdit) -> ProviderView:
    require_same_name(edit.name, name)
    row = _row(connection, name)
    kept = {field: value for field, value in row.secrets.items() if value and field not in edit.model_fields_set}
    moved = edit.api_base != row.settings["api_base"] or route_of(edit.model) != route_of(row.settings["model"])
    if kept and moved:
        raise Invalid(next(iter(kept)), "A stored secret is never sent to a new address. Give it again, or clear it.")
    provider = Provider(**{**dict(edit), **kept, "name": name})
    connection.execute(providers.update().where(providers.c.name == name).values(**_stored(provider)))
    for user in monitors_using(connection, provider=name):
        uses = (use.params for use in user.definition.evaluators if use.params.get("provider") == name)
        if any(route_of(params.get("model") or edit.model) != route_of(edit.model) for params in uses):
            raise Invalid("model", f"Monitor '{user.name}' names a model of the present vendor. Edit it first.")
        retry_judges_now(connection, user)
    return get_provider(connection, name)


def delete_provider(connection: Connection, name: str) -> None:
    _row(connection, name)
    if users := monitors_using(connection, provider=name):
        raise Conflict(f"Provider '{name}' is used by {names_of(users)}. Edit or delete those monitors first.")
    connection.execute(providers.delete().where(providers.c.name == name))


def _row(connection: Connection, name: str) -> Any:
    if (row := connection.execute(select(providers).where(providers.c.name == name)).first()) is None:
        raise NotFound(f"There is no provider named '{name[:128]}'.")
    return row


def _stored(provider: Provider) -> dict[str, Any]:
    return {"settings": provider.model_dump(exclude={"name", *_SECRET_FIELDS}), "secrets": provider.secret_values()}


def _view(row: Any) -> ProviderView:
    secrets = row.secrets
    return ProviderView(
        name=row.name, has_api_key=bool(secrets["api_key"]), header_names=[*secrets["headers"]], **row.settings
    )
