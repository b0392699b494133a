"""Every evaluator that a monitor can name: the built-in ones, and the judges that users have saved."""

from inspect import cleandoc
from typing import Any, Literal

from pydantic import BaseModel, Field
from sqlalchemy import Connection, select

from tracegrade.evaluators.rules.catalogue import RULES
from tracegrade.evaluators.judge.judge import JudgeParams
from tracegrade.evaluators.judge.placeholder import TemplateError
from tracegrade.evaluators.judge.template import parse_template
from tracegrade.evaluators.targets import Level
from tracegrade.monitors.fields import Definition, Description, Name, require_same_name
from tracegrade.monitors.monitor import monitors_using, names_of
from tracegrade.monitors.tables import custom_evaluators
from tracegrade.store.errors import Conflict, Invalid, NotFound
from tracegrade.store.paging import Page, PageRequest, page_by_name


class EvaluatorEdit(Definition):
    name: Name | None = None
    kind: Literal["llm_judge"] = "llm_judge"
    level: Level = "trace"
    description: Description = ""
    prompt: str = Field(
        min_length=1, max_length=50_000, description="The rubric, with placeholders like {trace.input}."
    )


class CustomEvaluator(EvaluatorEdit):
    name: Name


class Evaluator(BaseModel):
    name: str
    kind: Literal["rule", "llm_judge"]
    builtin: bool
    version: int
    description: str
    level: Level = Field(description="The level that it runs at unless a monitor names another.")
    levels: list[Level]
    prompt: str | None = None
    params_schema: dict[str, Any] = Field(description="A JSON Schema of its params.")


_JUDGE_SCHEMA = JudgeParams.model_json_schema()
_BUILT_IN = {
    rule.id: Evaluator(
        name=rule.id,
        kind="rule",
        builtin=True,
        version=rule.version,
        description=cleandoc(rule.__doc__ or ""),
        level=rule.levels[0],
        levels=list(rule.levels),
        params_schema=rule.model_json_schema(),
    )
    for rule in RULES.values()
}


def find_evaluator(connection: Connection, name: str) -> Evaluator | None:
    if name in _BUILT_IN:
        return _BUILT_IN[name]
    row = connection.execute(select(custom_evaluators).where(custom_evaluators.c.name == name)).first()
    return _custom(row) if row else None


def get_evaluator(connection: Connection, name: str) -> Evaluator:
    if (evaluator := find_evaluator(connection, name)) is None:
        raise NotFound(f"There is no evaluator named '{name[:128]}'.")
    return evaluator


def all_evaluators(connection: Connection) -> list[Evaluator]:
    return [*_BUILT_IN.values(), *map(_custom, connection.execute(select(custom_evaluators)))]


def list_evaluators(connection: Connection, page: PageRequest) -> Page[Evaluator]:
    return page_by_name(all_evaluators(connection), lambda evaluator: evaluator.name, page)


def create_evaluator(connection: Connection, evaluator: CustomEvaluator) -> Evaluator:
    if taken := find_evaluator(connection, evaluator.name):
        mend = "Choose another name" + ("." if taken.builtin else ", or change that one with PUT.")
        raise Conflict(f"An evaluator named '{evaluator.name}' exists. {mend}")
    connection.execute(
        custom_evaluators.insert().values(name=evaluator.name, version=1, definition=_checked(evaluator))
    )
    return get_evaluator(connection, evaluator.name)


def replace_evaluator(connection: Connection, name: str, edit: EvaluatorEdit) -> Evaluator:
    require_same_name(edit.name, name)
    current = _editable(connection, name)
    if "level" not in edit.model_fields_set:
        edit = edit.model_copy(update={"level": current.level})
    if edit.level != current.level and (users := monitors_using(connection, evaluator=name)):
        raise Invalid("level", f"It cannot change while {names_of(users)} use this evaluator. Save a new one instead.")
    version = current.version + ((edit.prompt, edit.level) != (current.prompt, current.level))
    this = custom_evaluators.c.name == name
    connection.execute(custom_evaluators.update().where(this).values(version=version, definition=_checked(edit)))
    return get_evaluator(connection, name)


def delete_evaluator(connection: Connection, name: str) -> None:
    _editable(connection, name)
    if users := monitors_using(connection, evaluator=name):
        raise Conflict(f"Evaluator '{name}' is used by {names_of(users)}. Edit or delete those monitors first.")
    connection.execute(custom_evaluators.delete().where(custom_evaluators.c.name == name))


def _editable(connection: Connection, name: str) -> Evaluator:
    if (evaluator := get_evaluator(connection, name)).builtin:
        raise Conflict(f"'{name}' is built in, so it cannot be changed or deleted.")
    return evaluator


def _checked(evaluator: EvaluatorEdit) -> dict[str, Any]:
    if not evaluator.prompt.strip():
        raise Invalid("prompt", "Write the rubric that the judge is to apply.")
    try:
        parse_template(evaluator.prompt, evaluator.level)
    except TemplateError as error:
        raise Invalid("prompt", str(error)) from None
    return evaluator.model_dump(exclude={"name"})


def _custom(row: Any) -> Evaluator:
    levels = [row.definition["level"]]
    return Evaluator(
        name=row.name, builtin=False, version=row.version, levels=levels, params_schema=_JUDGE_SCHEMA, **row.definition
    )
