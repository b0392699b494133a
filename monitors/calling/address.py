"""Tell litellm where a call goes and with which credentials. To an `api_base` goes nothing of the server's."""

import os
import re
from collections.abc import Iterable, Mapping
from typing import Any

from tracegrade.monitors.provider import OLLAMA_ROUTES, Provider, route_of

# Given no key, litellm would take one from the environment.
_NO_KEY = "no-key"
_AMBIENT_HEADERS = {
    "OPENAI_ORGANIZATION": "OpenAI-Organization",
    "OPENAI_ORG_ID": "OpenAI-Organization",
    "OPENAI_PROJECT_ID": "OpenAI-Project",
}
# litellm prefers these to the access keys that it is given, and has no argument that turns them off.
_AMBIENT_AWS_IDENTITIES = ("AWS_ROLE_NAME", "AWS_PROFILE_NAME")


class UnsafeCall(Exception):
    """The call would be made with the server's credentials in place of the provider's."""


def call_address(provider: Provider, secrets: Mapping[str, Any]) -> dict[str, Any]:
    route, headers = route_of(provider.model), secrets.get("headers", {})
    given = {
        "model": provider.model,
        "api_base": provider.api_base,
        "api_version": provider.api_version,
        "api_key": secrets.get("api_key"),
        "extra_headers": dict(headers),
    }
    if provider.api_base:
        key = given["api_key"] = secrets.get("api_key") or _NO_KEY
        given["extra_headers"] = _overrides_of_ambient_headers(key, headers) | headers
        given["model"] = provider.model if "/" in provider.model else f"{route}/{provider.model}"
    address = {name: value for name, value in given.items() if value}
    if route == "bedrock":
        return address | _bedrock(provider, secrets)
    return address | _ollama(provider) if route in OLLAMA_ROUTES else address


def _bedrock(provider: Provider, secrets: Mapping[str, Any]) -> dict[str, Any]:
    address: dict[str, Any] = {"aws_region_name": provider.aws_region}
    if "aws_access_key_id" in secrets:
        if ambient := [name for name in _AMBIENT_AWS_IDENTITIES if name in os.environ]:
            raise UnsafeCall(
                f"{ambient[0]} is set on the server, and would be used in place of the provider's access keys. "
                "Unset it, or give the provider an api_key instead."
            )
        # litellm fills what is None from the environment, and leaves what is empty.
        address |= {"api_key": "", "aws_session_token": ""}
        address |= {name: value for name, value in secrets.items() if name.startswith("aws_")}
    if provider.api_base:
        # Only Converse: a slash in the name could choose another of litellm's routes, with its own credentials.
        name = provider.model.removeprefix("bedrock/").removeprefix("converse/")
        address |= {
            "model": f"bedrock/converse/{name.replace('/', '.')}",
            "model_id": name,
            "aws_bedrock_runtime_endpoint": provider.api_base,  # or the environment's would win over api_base
            "extra_headers": dict(secrets.get("headers", {})),
        }
    return address


def _ollama(provider: Provider) -> dict[str, Any]:
    """Left to itself, Ollama cuts a prompt down to a small context and answers what is left."""
    return {
        "model": f"ollama_chat/{provider.model.partition('/')[2]}",
        "num_ctx": provider.known_context_tokens(),
        "extra_body": {"truncate": False, "shift": False},
    }


def _overrides_of_ambient_headers(key: str, own: Iterable[str]) -> dict[str, str]:
    """The OpenAI SDK adds headers from the environment to every request, wherever it goes."""
    names = [header for variable, header in _AMBIENT_HEADERS.items() if os.environ.get(variable)]
    names += re.findall(r"^\s*([^:\s]+)\s*:", os.environ.get("OPENAI_CUSTOM_HEADERS", ""), re.MULTILINE)
    carrying_the_key = {"authorization": f"Bearer {key}", "api-key": key, "x-api-key": key}
    given = {name.lower() for name in own}
    return {name: carrying_the_key.get(name.lower(), "") for name in names if name.lower() not in given}
