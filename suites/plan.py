"""What a suite run sets out to do, as the command tells it to the server."""

from typing import Annotated

from pydantic import Field

from tracegrade.monitors.definition import Uses
from tracegrade.monitors.fields import Definition, Label, Name, TraceId

PassRate = Annotated[float, Field(ge=0, le=1)]


class Commit(Definition):
    sha: Label
    branch: Label | None = None
    dirty: bool = Field(False, description="Whether tracked files had changes that were not committed.")


class Gates(Definition):
    default: PassRate = Field(1.0, description="For the threads that have none of `tags`.")
    tags: dict[Label, PassRate] = Field(default_factory=dict, max_length=50)


class PlannedTrial(Definition):
    thread: Label
    trial: int = Field(ge=1, le=100)
    tags: list[Label] = Field(default_factory=list, max_length=50)
    session_id: Label
    trace_ids: list[TraceId] = Field(fail_fast=True, description="One for each turn.")


class RunPlan(Definition):
    suite: Name
    commit: Commit | None = None
    gates: Gates = Field(default_factory=Gates)
    is_partial: bool = Field(False, description="Whether only some of the suite's threads were chosen.")
    evaluators: list[Uses] = Field(
        fail_fast=True, description="Each list that a turn will use, to be checked before any is sent."
    )
    trials: list[PlannedTrial] = Field(min_length=1, max_length=100_000, fail_fast=True)
