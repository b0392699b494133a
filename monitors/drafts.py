"""An evaluator that is being tried, saved or not, as a check to run on stored traces."""

from sqlalchemy import Connection

from tracegrade.evaluators.targets import Level
from tracegrade.monitors.catalogue import Entry
from tracegrade.monitors.checks import Check, check_of
from tracegrade.monitors.custom_evaluators import EvaluatorEdit
from tracegrade.monitors.definition import EvaluatorUse
from tracegrade.monitors.fields import inside
from tracegrade.store.errors import Invalid


def draft_entry(name: str, draft: EvaluatorEdit, level: Level) -> Entry:
    """As if it were saved under this name, as version 0."""
    with inside("draft"):
        return Entry(name, 0, False, draft.checked_spec(level))


def check_to_try(connection: Connection, entry: Entry, use: EvaluatorUse) -> Check:
    check = check_of(connection, entry, use)
    if lack := check.needs_case():
        raise Invalid(*lack)
    return check
