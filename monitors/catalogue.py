"""Every evaluator that a monitor can name: the built-in ones, and those that users have saved."""

from dataclasses import dataclass
from functools import cache, cached_property, lru_cache
from inspect import cleandoc
from typing import Any, Literal

from pydantic import BaseModel, Field
from pydantic_core import from_json, to_json
from sqlalchemy import Connection, bindparam, select

from tracegrade.evaluators.code.spec import CodeSpec
from tracegrade.evaluators.declared import Param
from tracegrade.evaluators.evaluator import Params, Rule
from tracegrade.evaluators.judge.catalogue import JUDGES
from tracegrade.evaluators.judge.needs import Need
from tracegrade.evaluators.judge.spec import JudgeSpec
from tracegrade.evaluators.rules.catalogue import RULES
from tracegrade.evaluators.suggestions import choices
from tracegrade.evaluators.targets import Level
from tracegrade.monitors.tables import custom_evaluators, evaluator_versions
from tracegrade.store.errors import Invalid, NotFound
from tracegrade.store.paging import Page, PageRequest, fetch_page, page_by_name

_BY_NAME = select(custom_evaluators).where(custom_evaluators.c.name == bindparam("name"))


class Evaluator(BaseModel):
    name: str
    kind: Literal["rule", "llm_judge", "code"]
    builtin: bool
    version: int
    description: str
    level: Level = Field(description="The level that it runs at unless a monitor names another.")
    levels: list[Level]
    prompt: str | None = None
    source: str | None = None
    params: dict[str, Param] = Field({}, description="The params that it declares for itself.")
    needs: Need | None = None
    params_schema: dict[str, Any] = Field(description="A JSON Schema of all its params.")


@dataclass(frozen=True)
class Entry:
    name: str
    version: int
    builtin: bool
    spec: type[Rule] | JudgeSpec | CodeSpec

    @property
    def levels(self) -> tuple[Level, ...]:
        return self.spec.levels if isinstance(self.spec, type) else (self.spec.level,)

    @property
    def runs_at(self) -> str:
        return f"'{self.name}' runs at the level {' or '.join(self.levels)}."

    @property
    def only_for_suites(self) -> bool:
        return isinstance(self.spec, JudgeSpec) and self.spec.needs_case

    @cached_property
    def params_model(self) -> type[Params]:
        return self.spec if isinstance(self.spec, type) else self.spec.params_model()

    @cached_property
    def view(self) -> Evaluator:
        spec = self.spec
        own = {"kind": "rule", "description": cleandoc(spec.__doc__ or "")} if isinstance(spec, type) else dict(spec)
        return Evaluator(
            **own | {"level": self.levels[0]},
            name=self.name,
            builtin=self.builtin,
            version=self.version,
            levels=list(self.levels),
            params_schema=self.params_model.model_json_schema(),
        )


def find_entry(connection: Connection, name: str) -> Entry | None:
    """A user's own comes first, so that a release with a new built-in of that name changes no monitor."""
    row = connection.execute(_BY_NAME, {"name": name}).first()
    return _custom(row) if row else _built_in().get(name)


def entry_named(connection: Connection, name: str) -> Entry:
    if (entry := find_entry(connection, name)) is None:
        raise NotFound(f"There is no evaluator named '{name[:128]}'.")
    return entry


def all_entries(connection: Connection) -> list[Entry]:
    custom = {row.name: _custom(row) for row in connection.execute(select(custom_evaluators))}
    return list((_built_in() | custom).values())


def unknown_evaluator(connection: Connection, name: str) -> Invalid:
    mend = choices(name, (entry.name for entry in all_entries(connection)))
    return Invalid("evaluator", f"There is no evaluator named '{name}'. {mend}")


def list_evaluators(connection: Connection, page: PageRequest) -> Page[Evaluator]:
    return page_by_name([entry.view for entry in all_entries(connection)], lambda evaluator: evaluator.name, page)


def list_versions(connection: Connection, name: str, page: PageRequest) -> Page[Evaluator]:
    if (entry := entry_named(connection, name)).builtin:
        return Page(items=[entry.view], next_cursor=None)
    query = select(evaluator_versions).where(evaluator_versions.c.name == name)
    return fetch_page(connection, query, [evaluator_versions.c.version], page, lambda row: _custom(row).view)


def spec_from(definition: dict[str, Any]) -> JudgeSpec | CodeSpec:
    return CodeSpec(**definition) if definition["kind"] == "code" else JudgeSpec(**definition)


@cache
def _built_in() -> dict[str, Entry]:
    rules = {name: Entry(name, rule.version, True, rule) for name, rule in RULES.items()}
    return rules | {name: Entry(name, version, True, spec) for name, (version, spec) in JUDGES.items()}


def _custom(row: Any) -> Entry:
    return _parsed(row.name, row.version, to_json(row.definition))


@lru_cache(maxsize=512)  # building a params model takes a millisecond, and workers look entries up all the time
def _parsed(name: str, version: int, definition: bytes) -> Entry:
    return Entry(name, version, False, spec_from(from_json(definition)))
