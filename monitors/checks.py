"""A check is one entry of a monitor's `evaluators`, looked up, validated and ready to run."""

from dataclasses import dataclass

from sqlalchemy import Connection

from tracegrade.collector.model import Trace
from tracegrade.evaluators.rules.catalogue import RULES
from tracegrade.evaluators.evaluator import Rule
from tracegrade.evaluators.judge.judge import Judge, JudgeParams
from tracegrade.evaluators.judge.template import parse_template
from tracegrade.evaluators.targets import Level, Target, targets
from tracegrade.monitors.catalogue import Evaluator, all_evaluators, find_evaluator
from tracegrade.monitors.definition import EvaluatorUse, MonitorDefinition
from tracegrade.monitors.fields import choices, validated
from tracegrade.monitors.providers import Provider, find_provider, provider_names, route_of
from tracegrade.store.errors import Invalid


@dataclass(frozen=True, slots=True)
class _Check:
    use: EvaluatorUse  # with every default filled in
    name: str
    level: Level
    version: int
    params_json: str

    def targets(self, trace: Trace) -> list[Target]:
        return targets(trace, self.level, self.use.agents)


@dataclass(frozen=True, slots=True)
class RuleCheck(_Check):
    rule: Rule


@dataclass(frozen=True, slots=True)
class JudgeCheck(_Check):
    judge: Judge
    provider: Provider


Check = RuleCheck | JudgeCheck


def resolve_checks(connection: Connection, definition: MonitorDefinition) -> list[Check]:
    checks: dict[str, Check] = {}
    for index, use in enumerate(definition.evaluators):
        try:
            check = resolve_check(connection, use)
            if checks.setdefault(check.name, check) is not check:
                raise Invalid("name", f"Two evaluators are called '{check.name}'. Give this one a name of its own.")
        except Invalid as invalid:
            raise Invalid(f"evaluators[{index}].{invalid.field}", invalid.message) from None
    return list(checks.values())


def resolve_check(connection: Connection, use: EvaluatorUse) -> Check:
    if (evaluator := find_evaluator(connection, use.evaluator)) is None:
        known = (each.name for each in all_evaluators(connection))
        raise Invalid("evaluator", f"There is no evaluator named '{use.evaluator}'. {choices(use.evaluator, known)}")
    name, level = use.name or evaluator.name, _level(use, evaluator)
    params: Rule | JudgeParams
    if evaluator.prompt is None:
        params = validated(RULES[evaluator.name], use.params, "params")
    else:
        params = validated(JudgeParams, use.params, "params")
    filled = use.model_copy(update={"name": name, "level": level, "params": params.model_dump(mode="json")})
    shared = (filled, name, level, evaluator.version, params.model_dump_json(exclude_none=True))
    if isinstance(params, Rule):
        return RuleCheck(*shared, params)
    judge = Judge(parse_template(evaluator.prompt, level), params)
    return JudgeCheck(*shared, judge, _provider(connection, params))


def _level(use: EvaluatorUse, evaluator: Evaluator) -> Level:
    level = use.level or ("agent" if use.agents and "agent" in evaluator.levels else evaluator.level)
    if level not in evaluator.levels:
        raise Invalid("level", f"'{evaluator.name}' runs at the level {' or '.join(evaluator.levels)}.")
    if use.agents and level == "trace":
        raise Invalid("agents", "This needs the agent or llm level. To choose whole traces by agent, use filter.agent.")
    return level


def _provider(connection: Connection, params: JudgeParams) -> Provider:
    if params.provider is None:
        if params.model is None:
            raise Invalid(
                "params.provider", "A judge needs a provider, or a model whose key is in the server's environment."
            )
        return validated(Provider, {"name": "environment", "model": params.model}, "params")
    if (provider := find_provider(connection, params.provider)) is None:
        mend = choices(params.provider, provider_names(connection)) or "Create it first, with POST /api/v1/providers."
        raise Invalid("params.provider", f"There is no provider named '{params.provider}'. {mend}")
    if params.model is None:
        return provider
    if route_of(params.model) != route_of(provider.model):
        raise Invalid(
            "params.model", f"The provider's key is for {route_of(provider.model)}/ models. Name one of those."
        )
    return provider.model_copy(update={"model": params.model})
