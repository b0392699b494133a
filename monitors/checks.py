"""A check is one entry of a monitor's `evaluators`, looked up, validated and ready to run."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from sqlalchemy import Connection

from tracegrade.collector.model import Trace
from tracegrade.evaluators.code.evaluator import CodeEvaluator
from tracegrade.evaluators.code.spec import CodeParams, CodeSpec
from tracegrade.evaluators.evaluator import Rule
from tracegrade.evaluators.judge.judge import Judge
from tracegrade.evaluators.judge.spec import JudgeParams, JudgeSpec
from tracegrade.evaluators.outcomes import Outcome, Skip
from tracegrade.evaluators.suggestions import choices
from tracegrade.evaluators.targets import Level, Target, targets
from tracegrade.monitors.catalogue import Entry, find_entry, unknown_evaluator
from tracegrade.monitors.definition import EvaluatorUse, MonitorDefinition
from tracegrade.monitors.fields import inside, validated
from tracegrade.monitors.provider import NewProvider, Provider, ProviderSettings, route_of
from tracegrade.monitors.providers import find_provider, provider_names
from tracegrade.store.errors import Invalid

_NO_SESSION = Skip("no_session", "The trace has no session id, so its conversation cannot be found.")


@dataclass(frozen=True, slots=True)
class _Check:
    use: EvaluatorUse  # with the defaults filled in
    name: str
    level: Level
    version: int
    params_json: str

    def targets(self, trace: Trace) -> list[Target]:
        found = targets(trace, self.level, self.use.agents)
        if self.level == "session" and found[0].conversation and trace.session_id is None:
            return [replace(found[0], foregone=_NO_SESSION)]
        return found

    def is_queued(self, in_conversation: bool) -> bool:
        """Whatever can be slow, or has to wait, is kept out of the batches that run the rules."""
        return True

    def is_like(self, other: "_Check") -> bool:
        return (self.use, self.version) == (other.use, other.version)

    def needs_case(self) -> tuple[str, str] | None:
        """If it works only with a test case's expectations: the field at fault, and the mend."""
        return None


@dataclass(frozen=True, slots=True)
class RuleCheck(_Check):
    rule: Rule

    def run(self, targets: Sequence[Target]) -> list[Outcome]:
        return [self.rule.run(target) for target in targets]

    def is_queued(self, in_conversation: bool) -> bool:
        return self.level == "session" and in_conversation

    def needs_case(self) -> tuple[str, str] | None:
        lack = self.rule.needs_case()
        return lack and (f"params.{lack[0]}", lack[1])


@dataclass(frozen=True, slots=True)
class CodeCheck(_Check):
    code: CodeEvaluator

    def run(self, targets: Sequence[Target]) -> list[Outcome]:
        return self.code.run(targets) if targets else []


@dataclass(frozen=True, slots=True)
class JudgeCheck(_Check):
    judge: Judge
    provider: Provider

    def is_like(self, other: _Check) -> bool:
        return isinstance(other, JudgeCheck) and self.provider == other.provider and _Check.is_like(self, other)

    def needs_case(self) -> tuple[str, str] | None:
        mend = f"'{self.use.evaluator}' compares with a test case's expectations, so it runs only in a suite."
        return ("evaluator", mend) if self.judge.spec.needs_case else None


Check = RuleCheck | CodeCheck | JudgeCheck


def resolve_checks(connection: Connection, definition: MonitorDefinition) -> list[Check]:
    return resolve_uses(connection, definition.evaluators, "evaluators", has_case=False)


def resolve_uses(connection: Connection, uses: Sequence[EvaluatorUse], field: str, *, has_case: bool) -> list[Check]:
    checks: dict[str, Check] = {}
    for index, use in enumerate(uses):
        with inside(f"{field}[{index}]"):
            check = resolve_check(connection, use)
            if not has_case and (lack := check.needs_case()):
                raise Invalid(*lack)
            if checks.setdefault(check.name, check) is not check:
                raise Invalid("name", f"Two evaluators are called '{check.name}'. Give this one a name of its own.")
    return list(checks.values())


def resolve_check(connection: Connection, use: EvaluatorUse) -> Check:
    if (entry := find_entry(connection, use.evaluator)) is None:
        raise unknown_evaluator(connection, use.evaluator)
    return check_of(connection, entry, use)


def check_of(connection: Connection, entry: Entry, use: EvaluatorUse) -> Check:
    name, level, spec = use.name or entry.name, _level(use, entry), entry.spec
    params = validated(entry.params_model, use.params, "params")
    # The defaults of an evaluator's own params stay with it, so that an edit of the evaluator can change them.
    left_out = set() if isinstance(spec, type) else {*spec.params, "on_missing_context"}
    kept = {
        key: value for key, value in params.model_dump(mode="json").items() if key in use.params or key not in left_out
    }
    filled = use.model_copy(update={"name": name, "level": level, "params": kept})
    shared = (filled, name, level, entry.version, params.model_dump_json(exclude_none=True))
    if isinstance(spec, JudgeSpec) and isinstance(params, JudgeParams):
        return JudgeCheck(*shared, Judge(spec, params), _provider(connection, filled, params))
    if isinstance(spec, CodeSpec) and isinstance(params, CodeParams):
        return CodeCheck(*shared, CodeEvaluator(spec, params))
    assert isinstance(params, Rule)
    return RuleCheck(*shared, params)


def _level(use: EvaluatorUse, entry: Entry) -> Level:
    level = use.level or ("agent" if use.agents and "agent" in entry.levels else entry.levels[0])
    if level not in entry.levels:
        raise Invalid("level", entry.runs_at)
    if use.agents and level not in ("agent", "llm"):
        raise Invalid("agents", "This needs the agent or llm level. To choose whole traces by agent, use filter.agent.")
    return level


def _provider(connection: Connection, use: EvaluatorUse, params: JudgeParams) -> Provider:
    if params.provider is None:
        if params.model is None:
            raise Invalid(
                "params.provider", "A judge needs a provider, or a model whose key is in the server's environment."
            )
        validated(NewProvider, {"name": "environment", "model": params.model}, "params")
        return Provider(name=str(use.provider_name), health_name=str(use.health_name), model=params.model)
    if (provider := find_provider(connection, params.provider)) is None:
        mend = choices(params.provider, provider_names(connection)) or "Create it first, with POST /api/v1/providers."
        raise Invalid("params.provider", f"There is no provider named '{params.provider}'. {mend}")
    provider = provider.model_copy(update={"health_name": use.health_name})
    if params.model in (None, provider.model):
        return provider
    if route_of(params.model) != route_of(provider.model):
        raise Invalid(
            "params.model", f"The provider's key is for {route_of(provider.model)}/ models. Name one of those."
        )
    # The provider's own price and size stand in for those of a model that has no listed ones.
    listed = ProviderSettings(model=params.model)
    return provider.model_copy(
        update={
            "model": params.model,
            "price": listed.known_price() or provider.price,
            "context_tokens": listed.known_context_tokens() or provider.context_tokens,
        }
    )
