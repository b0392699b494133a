"""The document, as it is applied and as it is exported."""

from operator import not_
from typing import Any

from pydantic import BaseModel, Field

from tracegrade.monitors.custom_evaluators import NewEvaluator
from tracegrade.monitors.definition import MonitorDefinition
from tracegrade.monitors.fields import Definition, Name
from tracegrade.monitors.provider import ProviderEdit
from tracegrade.monitors.webhooks.management import (
    NamedWebhook,
)


class NamedProvider(ProviderEdit):
    """Unlike a new provider, it may count on secrets that are already stored."""

    name: Name


class LeftOut(BaseModel):
    secrets: dict[str, list[str]] = Field(description="By provider, such as `api_key` and `headers.X-Team`.")
    paused: list[str] = Field(description="The monitors that are paused. Applying neither pauses nor resumes.")
    webhook_secrets: dict[str, list[str]] = Field({}, description="By webhook.", exclude_if=not_)


class Configuration(Definition):
    providers: list[NamedProvider] = Field(default_factory=list, max_length=1000)
    evaluators: list[NewEvaluator] = Field(default_factory=list, max_length=1000)
    monitors: list[MonitorDefinition] = Field(default_factory=list, max_length=1000)
    webhooks: list[NamedWebhook] = Field(default_factory=list, max_length=1000)
    left_out: LeftOut | None = Field(None, description="Ignored, so that an export can be applied as it is.")


class Export(BaseModel):
    providers: list[dict[str, Any]]
    evaluators: list[dict[str, Any]]
    monitors: list[dict[str, Any]]
    webhooks: list[dict[str, Any]] = Field([], exclude_if=not_)
    left_out: LeftOut
