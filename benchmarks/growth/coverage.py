"""Find the routes, pages and commands that no item times."""

import re
from collections.abc import Iterable, Iterator
from typing import Any

import typer.main
from starlette.routing import compile_path

from tracegrade.api.cli.main import app
from tracegrade.api.dashboard.site import page_routers


def uncovered(actions: Iterable[str], openapi: dict[str, Any]) -> list[str]:
    actions = [re.sub(r"\{\w+\}", "1", action) for action in actions]
    pages = [(method, route.path) for router in page_routers() for route in router.routes for method in route.methods]
    routes = [(method.upper(), path) for path, methods in openapi["paths"].items() for method in methods]
    # `/monitors/new` is its own page, and says nothing of `/monitors/{name}`.
    plainest_first = sorted(routes + pages, key=lambda route: route[1].count("{"))
    patterns = {f"{method} {path.rstrip('/') or '/'}": None for method, path in plainest_first}
    asked = [re.split(r"\?| <", action)[0] for action in actions]
    reached = {next((route for route in patterns if _matches(route, each)), None) for each in asked}
    commands = _commands(typer.main.get_command(app), "tracegrade")
    return [
        *(route for route in patterns if route not in reached),
        *(command for command in commands if not any(f"{action} ".startswith(f"{command} ") for action in actions)),
    ]


def _matches(route: str, request: str) -> bool:
    return bool(compile_path(f"/{route}")[0].match(f"/{request}"))


def _commands(command: Any, words: str) -> Iterator[str]:
    if not hasattr(command, "commands"):
        yield words
    for name, inner in getattr(command, "commands", {}).items():
        yield from _commands(inner, f"{words} {name}")
