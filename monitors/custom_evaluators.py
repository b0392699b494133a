"""Save, edit, copy and delete users' own judges and code evaluators."""

from collections.abc import Collection
from typing import Any, Literal

from pydantic import BaseModel, Field
from sqlalchemy import Connection, func, select

from tracegrade.evaluators.code.spec import CodeSpec
from tracegrade.evaluators.declared import Declared
from tracegrade.evaluators.evaluator import Unusable
from tracegrade.evaluators.judge.needs import Need
from tracegrade.evaluators.judge.spec import JudgeSpec
from tracegrade.evaluators.targets import Level
from tracegrade.monitors.catalogue import Evaluator, entry_named, find_entry, spec_from
from tracegrade.monitors.checks import resolve_checks
from tracegrade.monitors.fields import Definition, Description, Name, require_same_name
from tracegrade.monitors.monitor import monitors_using, names_of
from tracegrade.monitors.tables import custom_evaluators, evaluator_versions
from tracegrade.store.errors import Conflict, Invalid

_KINDS: dict[str, tuple[type[BaseModel], str, str]] = {
    "llm_judge": (JudgeSpec, "prompt", "Write the rubric that the judge is to apply."),
    "code": (CodeSpec, "source", "Give the Python source of a function `evaluate`."),
}


class EvaluatorEdit(Definition):
    name: Name | None = None
    kind: Literal["llm_judge", "code"] | None = Field(None, description="By default, `code` if there is a `source`.")
    level: Level | None = Field(None, description="By default `trace`, or in a PUT the level that it has.")
    description: Description = ""
    prompt: str | None = Field(None, max_length=50_000, description="A rubric, with placeholders like {trace.input}.")
    source: str | None = Field(None, max_length=50_000, description="Python that defines `evaluate`.")
    params: Declared = Field(default_factory=dict, description="Params of its own, which a monitor can set.")
    needs: Need | None = Field(None, description="What a trace must have for this judge to apply.")

    def checked_spec(self, level: Level = "trace") -> JudgeSpec | CodeSpec:
        """This runs a source's top level, which can take seconds, so it comes before any write begins."""
        kind = self.kind or ("llm_judge" if self.source is None else "code")
        model, body, mend = _KINDS[kind]
        given = self.model_dump(exclude={"name"}, exclude_none=True)
        if strangers := sorted(given.keys() - model.model_fields.keys()):
            raise Invalid(
                strangers[0], f"An evaluator of the kind {kind} has no such field. Remove it, or change kind."
            )
        if not given.get(body, "").strip():
            raise Invalid(body, mend)
        spec = spec_from({"kind": kind, "level": level, **given})
        try:
            spec.check()
        except Unusable as unusable:
            raise Invalid(unusable.field, str(unusable)) from None
        return spec


class NewEvaluator(EvaluatorEdit):
    name: Name


class CopyRequest(Definition):
    name: Name


def create_evaluator(connection: Connection, name: str, spec: JudgeSpec | CodeSpec) -> Evaluator:
    if taken := find_entry(connection, name):
        mend = "Choose another name" + ("." if taken.builtin else ", or change that one with PUT.")
        raise Conflict(f"An evaluator named '{name}' exists. {mend}")
    connection.execute(custom_evaluators.insert().values(name=name, **_new_version(connection, name, spec)))
    return entry_named(connection, name).view


def copy_evaluator(connection: Connection, name: str, request: CopyRequest) -> Evaluator:
    if isinstance(spec := entry_named(connection, name).spec, type):
        raise Conflict(f"'{name}' is a rule, which has only params. Judges and code evaluators can be copied.")
    return create_evaluator(connection, request.name, spec)


def edited_spec(connection: Connection, name: str, edit: EvaluatorEdit) -> JudgeSpec | CodeSpec:
    require_same_name(edit.name, name)
    return edit.checked_spec(_editable(connection, name).level)


def replace_evaluator(
    connection: Connection, name: str, spec: JudgeSpec | CodeSpec, following: Collection[str] = ()
) -> Evaluator:
    """`following` names the monitors that the caller goes on to edit or check, in the same transaction."""
    current = _editable(connection, name)
    users = [user for user in monitors_using(connection, evaluator=name) if user.name not in following]
    for field in ("kind", "level"):
        if users and getattr(spec, field) != getattr(current, field):
            raise Invalid(
                field, f"It cannot change while {names_of(users)} use this evaluator. Save a new one instead."
            )
    is_same = spec.model_dump(exclude={"description"}) == current.model_dump(exclude={"description"})
    values = {"definition": spec.model_dump()} if is_same else _new_version(connection, name, spec)
    connection.execute(custom_evaluators.update().where(custom_evaluators.c.name == name).values(values))
    for user in users:
        try:
            resolve_checks(connection, user.definition)
        except Invalid as invalid:
            at = f"Monitor '{user.name}' would break, at {invalid.field}"
            raise Invalid("params" if ".params" in invalid.field else "prompt", f"{at}: {invalid.message}") from None
    return entry_named(connection, name).view


def delete_evaluator(connection: Connection, name: str) -> None:
    """Its versions stay: results may still point to them."""
    _editable(connection, name)
    if users := monitors_using(connection, evaluator=name):
        raise Conflict(f"Evaluator '{name}' is used by {names_of(users)}. Edit or delete those monitors first.")
    connection.execute(custom_evaluators.delete().where(custom_evaluators.c.name == name))


def _editable(connection: Connection, name: str) -> JudgeSpec | CodeSpec:
    entry = entry_named(connection, name)
    if entry.builtin or isinstance(entry.spec, type):
        mend = "" if isinstance(entry.spec, type) else f" Edit a copy: POST /api/v1/evaluators/{name}/copy."
        raise Conflict(f"'{name}' is built in, so it cannot be changed or deleted.{mend}")
    return entry.spec


def _new_version(connection: Connection, name: str, spec: JudgeSpec | CodeSpec) -> dict[str, Any]:
    last = connection.scalar(select(func.max(evaluator_versions.c.version)).where(evaluator_versions.c.name == name))
    values = {"version": (last or 0) + 1, "definition": spec.model_dump()}
    connection.execute(evaluator_versions.insert().values(name=name, **values))
    return values
