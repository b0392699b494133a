"""What defines a judge. The built-in ones and users' own are the same kind of data."""

from typing import Literal

from pydantic import BaseModel, Field

from tracegrade.evaluators.declared import Declared, with_declared
from tracegrade.evaluators.evaluator import Params, Unusable
from tracegrade.evaluators.judge.needs import Need
from tracegrade.evaluators.judge.template import Template, parse_template
from tracegrade.evaluators.targets import Level
from tracegrade.evaluators.views.scope import ROOTS


class JudgeParams(Params):
    provider: str | None = Field(None, max_length=128, description="The name of a stored provider.")
    model: str | None = Field(
        None,
        min_length=1,
        max_length=256,
        description="A model in litellm's spelling. With no provider, its key comes from the server's environment.",
    )
    temperature: float | None = Field(0.0, ge=0, le=2, description="Null leaves it to the model.")
    max_tokens: int = Field(1024, ge=1, le=200_000, description="The limit on the judge's reply.")
    max_retries: int = Field(2, ge=0, le=10, description="Further tries at once, after an outage or a bad reply.")
    timeout_seconds: float = Field(60, gt=0, le=600, description="How long one try may take.")
    threshold: float = Field(0.8, ge=0, le=1, description="The lowest score that passes.")


class NeedyJudgeParams(JudgeParams):
    on_missing_context: Literal["skip", "zero"] = Field(
        "skip", description="What a trace gets if it has none of what the judge needs."
    )


_TAKEN_NAMES = {*NeedyJudgeParams.model_fields, *(root for roots in ROOTS.values() for root in roots)}


class JudgeSpec(BaseModel):
    kind: Literal["llm_judge"] = "llm_judge"
    level: Level = "trace"
    description: str = ""
    prompt: str
    params: Declared = Field(default_factory=dict)
    needs: Need | None = None

    @property
    def uses_history(self) -> bool:
        """Whether the judge should be given `Target.earlier`."""
        return self.needs == "evidence" or self.template().names("trace", "history")

    @property
    def needs_case(self) -> bool:
        """Whether it can only judge a test case."""
        return self.template().names("expected")

    def template(self) -> Template:
        return parse_template(self.prompt, self.level, tuple(self.params))

    def check(self) -> None:
        """Raises `Unusable`."""
        for name in self.params:
            if name in _TAKEN_NAMES:
                raise Unusable(f"params.{name}", f"'{name}' already has a meaning in a judge. Choose another name.")
        self.template()

    def params_model(self) -> type[JudgeParams]:
        return with_declared(NeedyJudgeParams if self.needs else JudgeParams, self.params)
