"""What defines a code evaluator."""

from typing import Literal

from pydantic import BaseModel, Field

from tracegrade.evaluators.code.source import Source
from tracegrade.evaluators.declared import Declared, with_declared
from tracegrade.evaluators.evaluator import Params, Unusable
from tracegrade.evaluators.targets import Level
from tracegrade.evaluators.views.scope import ROOTS


class CodeParams(Params):
    threshold: float = Field(0.5, ge=0, le=1, description="The lowest score that passes.")
    timeout_seconds: float = Field(5, gt=0, le=60, description="How long one result may take.")


class CodeSpec(BaseModel):
    kind: Literal["code"] = "code"
    level: Level = "trace"
    description: str = ""
    source: str
    params: Declared = Field(default_factory=dict)

    def check(self) -> None:
        """Raises `Unusable`. It blocks while the source's top level runs in the sandbox."""
        from tracegrade.evaluators.code.sandbox import try_loading  # only a process that runs code loads the sandbox

        for name in self.params:
            if name in ROOTS[self.level] or name in CodeParams.model_fields:
                raise Unusable("params", f"evaluate can already take '{name}'. Give the param another name.")
        source = Source(self.source)
        self.keywords(source)
        try_loading(source)

    def keywords(self, source: Source) -> list[str]:
        """What `evaluate` is handed by name."""
        _, *other_roots = ROOTS[self.level]
        return source.keywords(required=self.params, optional=[*other_roots, *CodeParams.model_fields])

    def params_model(self) -> type[CodeParams]:
        return with_declared(CodeParams, self.params)
