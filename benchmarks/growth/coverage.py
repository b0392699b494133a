"""Find the GET routes, pages and commands that no item times."""

import re
from collections.abc import Iterable, Iterator
from typing import Any

import typer.main
from starlette.routing import compile_path

from tracegrade.api.cli.main import app
from tracegrade.api.dashboard.site import page_routers


def uncovered(actions: Iterable[str], openapi: dict[str, Any]) -> list[str]:
    actions = [re.sub(r"\{\w+\}", "1", action) for action in actions]
    pages = [route.path for router in page_routers() for route in router.routes if "GET" in route.methods]
    routes = [path for path, methods in openapi["paths"].items() if "get" in methods]
    # `/monitors/new` is its own page, and says nothing of `/monitors/{name}`.
    patterns = {path.rstrip("/") or "/": None for path in sorted(routes + pages, key=lambda path: path.count("{"))}
    asked = [action.split()[1].partition("?")[0] for action in actions if action.startswith("GET ")]
    reached = {next((path for path in patterns if compile_path(path)[0].match(each)), None) for each in asked}
    commands = _commands(typer.main.get_command(app), "tracegrade")
    return [
        *(f"GET {path}" for path in patterns if path not in reached),
        *(command for command in commands if not any(f"{action} ".startswith(f"{command} ") for action in actions)),
    ]


def _commands(command: Any, words: str) -> Iterator[str]:
    if not hasattr(command, "commands"):
        yield words
    for name, inner in getattr(command, "commands", {}).items():
        yield from _commands(inner, f"{words} {name}")
