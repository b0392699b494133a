"""The process that sent a span. It sends the same resource with every trace, so each is read once."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

from tracegrade.collector.dialects.registry import ALL_FACTS, application_attributes
from tracegrade.collector.dialects.span import Source, attribute
from tracegrade.collector.model.lazy import lazy
from tracegrade.collector.model.span_facts import to_name
from tracegrade.collector.otlp.schemas import MappedResource

_LONGEST_KEPT = 8192  # bytes


class Resource:
    def __init__(self, encoded: bytes) -> None:
        self.raw = MappedResource.FromString(encoded)
        self.attributes = self.raw.attributes
        self.service = self.named(("service.name",)) or "unknown_service"
        self.version = self.named(("service.version",))
        self.environment = self.named(ALL_FACTS.environment)
        self.session_id = self.named(ALL_FACTS.session_id)
        self.user_id = self.named(ALL_FACTS.user_id)

    def named(self, keys: Sequence[Source]) -> str | None:
        return next(filter(None, (to_name(attribute(self.attributes, str(key))) for key in keys)), None)

    @lazy
    def own_attributes(self) -> dict[str, Any]:
        return application_attributes(self.attributes)


_kept_resource = lru_cache(maxsize=256)(Resource)


def read_resource(encoded: bytes) -> Resource:
    return _kept_resource(encoded) if len(encoded) <= _LONGEST_KEPT else Resource(encoded)
