"""Read a suite file, and join its threads with its evalset's. Every fault names the file and the line."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pydantic import Field

from tracegrade.evaluators.suggestions import choices
from tracegrade.monitors.definition import EvaluatorUse, Uses
from tracegrade.monitors.fields import Label, validated
from tracegrade.store.errors import Invalid
from tracegrade.store.yaml_files import Location, YamlError, YamlFile, read_yaml
from tracegrade.suites.evalsets.files import read_evalset
from tracegrade.suites.evalsets.model import Evalset, Thread
from tracegrade.suites.evalsets.typed import interpret_scalar, threads_from
from tracegrade.suites.evalsets.vocabulary import as_name
from tracegrade.suites.replay.definition import HOOKS, Hooks, SuiteSettings

_VARIABLE = re.compile(r"\$\{(\w+)(?::-([^}]*))?\}")
_FILE_NAME = re.compile(r"/|\.(json|ya?ml|[ct]sv)$", re.IGNORECASE)
_COMMANDS = (*HOOKS, "command", "start")


class _Amendment(Hooks):
    """An entry of `threads` that has no turns adds to the evalset's thread of that id."""

    id: Label
    tags: list[Label] = Field(default_factory=list)
    evaluators: Uses | None = None


@dataclass(frozen=True, slots=True)
class Case:
    thread: Thread
    hooks: Hooks
    at: str | None  # its field in the suite file, if its evaluators are there


@dataclass
class Suite:
    file: YamlFile
    settings: SuiteSettings
    secrets: list[str]
    _own: list[Case] = field(default_factory=list)
    _amendments: dict[str, _Amendment] = field(default_factory=dict)  # by their field
    _evalset: Evalset | None = None

    @property
    def folder(self) -> Path:
        return self.file.path.parent

    @property
    def stored_evalset(self) -> str | None:
        return None if self._evalset else self.settings.evalset

    def fault(self, field: str, message: str) -> YamlError:
        return _fault(self.file, field, message)

    def cases(self, stored: Evalset | None) -> list[Case]:
        evalset = self._evalset or stored
        cases = {thread.id: Case(thread, self.settings, None) for thread in (evalset.threads if evalset else ())}
        for case in self._own:
            if cases.setdefault(case.thread.id, case) is not case:
                raise self.fault(str(case.at), f"Another thread has the id '{case.thread.id}'. Give this one its own.")
        for at, more in self._amendments.items():
            if (base := cases.get(more.id)) is None:
                mend = choices(more.id, cases) or "Give it a `message`, or `turns`."
                raise self.fault(f"{at}.id", f"The evalset has no thread '{more.id}'. {mend}")
            tags = list(dict.fromkeys([*base.thread.tags, *more.tags]))
            thread = base.thread.model_copy(
                update={"tags": tags, "evaluators": more.evaluators or base.thread.evaluators}
            )
            cases[more.id] = Case(thread, _over(base.hooks, more), at if more.evaluators else base.at)
        tags_in_use = {tag for case in cases.values() for tag in case.thread.tags}
        for tag in self.settings.min_pass_rate.tags.keys() - tags_in_use:
            raise self.fault(f"min_pass_rate.{tag}", f"No thread has this tag. {choices(tag, tags_in_use)}".strip())
        for case in cases.values():
            if not case.thread.turns:
                raise self.fault(case.at or "evalset", f"Thread '{case.thread.id}' has no turns.")
        return list(cases.values())

    def evaluator_lists(self, cases: Sequence[Case]) -> list[tuple[str, list[EvaluatorUse]]]:
        """Each distinct list, with the field that it was first seen at."""
        found = {repr(self.settings.evaluators): ("evaluators", self.settings.evaluators)}
        for case in cases:
            at = case.at or f"evalset: thread '{case.thread.id}'"
            by_turn = ((f"{at}.turns[{index}]", turn.evaluators) for index, turn in enumerate(case.thread.turns))
            for owner, uses in ((at, case.thread.evaluators), *by_turn):
                if uses:
                    found.setdefault(repr(uses), (f"{owner}.evaluators", uses))
        return list(found.values())

    def _read_threads(self, entries: Any) -> None:
        settings = self.settings
        if settings.evalset and ((self.folder / settings.evalset).is_file() or _FILE_NAME.search(settings.evalset)):
            self._evalset = read_evalset(self.folder / settings.evalset)
        queries = threads_from(settings.queries, "queries")
        self._own = [Case(thread, settings, f"queries[{index}]") for index, thread in enumerate(queries)]
        if not isinstance(entries, list):
            raise Invalid("threads", "Give a list, in which each entry starts with '- '.")
        for index, entry in enumerate(entries):
            at = f"threads[{index}]"
            fields = entry if isinstance(entry, dict) else {"message": entry}
            if "id" in fields and fields.keys() <= _Amendment.model_fields.keys():
                self._amendments[at] = validated(_Amendment, fields, at)
                continue
            hooks = validated(Hooks, {name: fields[name] for name in HOOKS if name in fields}, at)
            try:
                (thread,) = threads_from([{name: value for name, value in fields.items() if name not in HOOKS}], "")
            except Invalid as invalid:
                raise Invalid(at + invalid.field.removeprefix("[0]"), invalid.message) from None
            self._own.append(Case(thread, _over(settings, hooks), at))
        if not (settings.evalset or self._own):
            raise Invalid("evalset", "The suite has nothing to send. Give `evalset`, `queries` or `threads`.")


def read_suite(path: Path) -> Suite:
    secrets: list[str] = []

    def interpret(location: Location, written: str, value: Any) -> Any:
        match location:
            case ("agent", "headers", _) | ("agent", "url" | "ready_url") | ("agent", "request", *_) if "${" in written:
                # A URL's host and port are needed in messages. Its query may hold a key.
                public = len(written.partition("?")[0]) if location[1] in ("url", "ready_url") else 0
                return _VARIABLE.sub(lambda match: _variable(match, [] if match.start() < public else secrets), written)
            case ("agent", name, *_) | ("threads", _, name, *_) | (name, *_) if name in _COMMANDS:
                return None if value is None else written
            case (
                ("agent", "headers", _) | ("agent", "response") | ("name" | "description" | "evalset",) | ("queries", _)
            ):
                return None if value is None else written
            case ("threads", *_):
                return interpret_scalar(location, written, value)
        return value

    file = read_yaml(path, interpret)
    fields = _fields(file)
    entries = fields.pop("threads", [])
    try:
        suite = Suite(file, validated(SuiteSettings, fields), secrets)
        suite._read_threads(entries)
    except Invalid as invalid:
        raise _fault(file, invalid.field, invalid.message) from None
    return suite


def suite_name_in(path: Path) -> str:
    """Without the rest of the file, whose variables may not be set."""
    return as_name(str(_fields(read_yaml(path, lambda _at, written, _value: written))["name"]))


def _fields(file: YamlFile) -> dict[str, Any]:
    if not isinstance(file.data, dict):
        raise YamlError(
            f"{file.path}: A suite file is a mapping, with `agent` and one of `evalset`, `queries`, `threads`."
        )
    given = {key: value for key, value in file.data.items() if value is not None and not key.startswith("x-")}
    return {"name": as_name(file.path.stem)} | given


def _variable(match: re.Match[str], secrets: list[str]) -> str:
    if value := os.environ.get(match[1], "").strip():
        secrets.append(value)
        return value
    if match[2] is None:
        raise ValueError(f"The environment variable {match[1]} is not set, or is empty.")
    return match[2]


def _over(shared: Hooks, own: Hooks) -> Hooks:
    """A thread's own commands replace the suite's. Null takes one away."""
    return Hooks.model_construct(
        **{name: getattr(own if name in own.model_fields_set else shared, name) for name in HOOKS}
    )


def _fault(file: YamlFile, field: str, message: str) -> YamlError:
    return YamlError(f"{file.place_of(field.partition(':')[0])}: {field}: {message}")
