"""A provider: where a judge's model is, its limits and prices, and the key to it."""

from typing import Any, Self
from urllib.parse import urlsplit

from pydantic import BaseModel, Field, SecretStr, field_validator, model_validator

from tracegrade.evaluators.models import Price, model_facts
from tracegrade.monitors.fields import Definition, HeaderName, Name, require_header_value
from tracegrade.store.errors import Invalid

# The litellm routes that can be held to the credentials they are given. Others also look for
# credentials in the environment, in files or at a cloud's metadata service, and would send those to `api_base`.
ROUTES_WITH_OWN_ADDRESS = (
    *("openai", "azure", "azure_ai", "anthropic", "gemini", "ollama", "ollama_chat", "hosted_vllm", "litellm_proxy"),
    *("openrouter", "groq", "mistral", "deepseek", "together_ai", "xai", "lm_studio", "bedrock"),
)
OLLAMA_ROUTES = ("ollama", "ollama_chat")
_OLLAMA_CONTEXT_TOKENS = 8192  # Ollama takes memory for all that is asked of it, so not the model's listed size


class ProviderSettings(BaseModel):
    model: str = Field(min_length=1, max_length=256, description="In litellm's spelling, such as openai/gpt-4o-mini.")
    api_base: str | None = Field(None, max_length=2000, description="With this, no key of the server's is ever sent.")
    api_version: str | None = Field(None, max_length=64)
    aws_region: str | None = Field(None, pattern=r"^[a-z]{2,4}(-[a-z]{1,16}){1,2}-\d$", description="For Bedrock.")
    max_concurrency: int = Field(8, ge=1, le=1000, description="Calls in flight at once, for each worker.")
    requests_per_minute: int | None = Field(None, ge=1, le=10**9, description="Across all workers.")
    tokens_per_minute: int | None = Field(None, ge=1, le=10**12, description="Of prompts plus their `max_tokens`.")
    price: Price | None = Field(None, description="In place of the model's list price.")
    context_tokens: int | None = Field(None, ge=512, le=10**8, description="In place of the model's listed size.")

    @property
    def has_rate_limit(self) -> bool:
        return bool(self.requests_per_minute or self.tokens_per_minute)

    def address(self) -> tuple[str | None, ...]:
        """Where a secret would go."""
        return route_of(self.model), self.api_base, self.aws_region

    def known_price(self) -> Price | None:
        return self.price or model_facts(self.model).price

    def known_context_tokens(self) -> int | None:
        if route_of(self.model) in OLLAMA_ROUTES:
            return self.context_tokens or _OLLAMA_CONTEXT_TOKENS
        return self.context_tokens or model_facts(self.model).context_tokens


class Credentials(Definition):
    """Write-only. Each that is left out of a PUT stays."""

    api_key: SecretStr | None = Field(None, max_length=16_000, description="Write-only. Left out of a PUT, it stays.")
    headers: dict[HeaderName, SecretStr] = Field(
        default_factory=dict, max_length=32, description="Write-only, likewise."
    )
    aws_access_key_id: SecretStr | None = Field(None, max_length=128, description="For Bedrock. Write-only.")
    aws_secret_access_key: SecretStr | None = Field(None, max_length=256, description="For Bedrock. Write-only.")
    aws_session_token: SecretStr | None = Field(None, max_length=16_000, description="For Bedrock. Write-only.")

    @field_validator("api_key", "headers", "aws_access_key_id", "aws_secret_access_key", "aws_session_token")
    @classmethod
    def _fits_in_a_header(cls, secret: Any) -> Any:
        for value in secret.values() if isinstance(secret, dict) else filter(None, [secret]):
            require_header_value(value)
            if value.get_secret_value().startswith(
                ("os.environ/", "oidc/")
            ):  # litellm would look these up on the server
                raise ValueError("Give the value itself, not a reference to the server's environment")
        return secret

    def secret_values(self) -> dict[str, Any]:
        """Those that are set, in the clear."""

        def clear(value: Any) -> Any:
            if isinstance(value, dict):
                return {name: clear(each) for name, each in value.items()}
            return value and value.get_secret_value()

        return {field: value for field in Credentials.model_fields if (value := clear(getattr(self, field)))}


class ProviderEdit(Credentials, ProviderSettings):
    name: Name | None = None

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


class NewProvider(ProviderEdit):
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

    @model_validator(mode="after")
    def _has_one_way_into_bedrock(self) -> Self:
        given = self.secret_values()
        aws_secrets = [field for field in given if field.startswith("aws_")]
        if route_of(self.model) != "bedrock":
            if aws_secrets or self.aws_region:
                raise Invalid([*aws_secrets, "aws_region"][0], "Only a bedrock/ model takes this. Clear it.")
            return self
        if aws_secrets and "api_key" in given:
            raise Invalid("api_key", "Give either Bedrock's API key or AWS access keys, and clear the other.")
        for field in ("aws_access_key_id", "aws_secret_access_key"):
            if aws_secrets and field not in given:
                raise Invalid(field, "Access keys come as a pair: aws_access_key_id and aws_secret_access_key.")
        if self.api_base and not aws_secrets and "api_key" not in given:
            raise Invalid("api_key", "With api_base, the server's AWS role is not used. Give api_key or access keys.")
        if self.api_base and not self.aws_region:
            raise Invalid("aws_region", "With api_base, give the region too, such as us-east-1.")
        return self


class Provider(ProviderSettings):
    """As judges use it. Its secrets stay encrypted until a call is made."""

    name: str  # of a model that has its key from the environment, "model:" and the model
    health_name: str  # with the model, if a judge names its own: a wrong one must not rest the whole provider
    sealed: str | None = Field(None, repr=False)


def route_of(model: str) -> str:
    """litellm takes a bare model name for OpenAI's, and so do we."""
    return model.partition("/")[0] if "/" in model else "openai"
