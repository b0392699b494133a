"""Run an evaluator that is not saved."""

from tracegrade.evaluators.code.spec import CodeSpec
from tracegrade.evaluators.judge.spec import JudgeSpec
from tracegrade.evaluators.targets import Level
from tracegrade.monitors.checks import Check, resolve_check
from tracegrade.monitors.custom_evaluators import EvaluatorEdit
from tracegrade.monitors.definition import EvaluatorUse
from tracegrade.monitors.tables import custom_evaluators
from tracegrade.store.database import Database
from tracegrade.store.errors import Invalid


def draft_spec(draft: EvaluatorEdit, level: Level) -> JudgeSpec | CodeSpec:
    try:
        return draft.checked_spec(level)
    except Invalid as invalid:
        raise Invalid(f"draft.{invalid.field}", invalid.message) from None


def draft_check(database: Database, use: EvaluatorUse, spec: JudgeSpec | CodeSpec | None) -> Check:
    """The check that `use` would be if `spec` were saved under its name, as version 0. With no spec, as it is."""
    if spec is None:
        with database.read() as connection:
            check = resolve_check(connection, use)
    else:
        # Saved and undone, so that a draft is resolved and refused exactly as a saved evaluator is.
        with database.write() as connection, connection.begin_nested() as savepoint:
            connection.execute(custom_evaluators.delete().where(custom_evaluators.c.name == use.evaluator))
            connection.execute(
                custom_evaluators.insert().values(name=use.evaluator, version=0, definition=spec.model_dump())
            )
            check = resolve_check(connection, use)
            savepoint.rollback()
    if lack := check.needs_case():
        raise Invalid(*lack)
    return check
