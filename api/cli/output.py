"""Print a list as a table on a terminal, as tab-separated lines into a pipe, or as JSON."""

import json
import sys
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any

from tracegrade.store.formulas import is_formula

_LONGEST_CELL = 200
_LEAST_PROSE = 16
_GAP = 2


@dataclass(frozen=True)
class Column:
    title: str
    value: Callable[[Any], Any]
    prose: bool = False  # it is cut to share the width that the other columns leave
    needs_width: int = 0  # a narrower terminal goes without it


def printable(text: str) -> str:
    """One line, in which anything that a terminal would act on is spelt out."""
    line = " ".join(text.split())
    return line if line.isprintable() else "".join(c if c.isprintable() else ascii(c)[1:-1] for c in line)


def dollars(amount: float | None) -> str:
    if amount is None:
        return "unpriced"
    return f"${amount:,.2f}" if amount == 0 or amount >= 0.1 else f"${amount:.6f}".rstrip("0").ljust(5, "0")


def print_json(value: Any) -> None:
    print(json.dumps(value, indent=2))


def print_list(items: Iterable[Any], columns: Sequence[Column], as_json: bool = False) -> None:
    if as_json:
        print_json(list(items))
    elif sys.stdout.isatty():
        _print_table(list(items), columns)
    else:
        _print_lines(iter(items), columns)


def _cell(value: Any) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    return "" if value is None else f"{value:.2f}" if isinstance(value, float) else printable(str(value))


def _print_lines(items: Any, columns: Sequence[Column]) -> None:
    first = next(items, None)  # before the titles, so that a refusal prints nothing
    print(*(column.title for column in columns), sep="\t")
    for item in chain([first], items) if first else ():
        cells = (_cell(column.value(item)) for column in columns)
        print("\t".join(f"'{cell}" if is_formula(cell) or cell.startswith('"') else cell for cell in cells))


def _print_table(items: list[Any], columns: Sequence[Column]) -> None:
    """Padded by hand: Rich's own table takes a millisecond a row, and cuts ids as readily as prose."""
    from rich.cells import cell_len, set_cell_size
    from rich.console import Console

    if not items:
        print("Nothing to list.", file=sys.stderr)
        return
    room = Console().width
    columns = [column for column in columns if column.needs_width <= room]
    rows = [[column.title for column in columns]]
    rows += ([_cell(column.value(item))[:_LONGEST_CELL] or "-" for column in columns] for item in items)
    widths = [max(map(cell_len, cells)) for cells in zip(*rows, strict=True)]
    prose = sorted((index for index, column in enumerate(columns) if column.prose), key=widths.__getitem__)
    room -= _GAP * (len(columns) - 1) + sum(width for index, width in enumerate(widths) if index not in prose)
    for taken, index in enumerate(prose):
        widths[index] = min(widths[index], max(room // (len(prose) - taken), _LEAST_PROSE))
        room -= widths[index]

    def fitted(cell: str, width: int) -> str:
        return set_cell_size(cell, width) if cell_len(cell) <= width else set_cell_size(cell, width - 1) + "…"

    for row in rows:
        print((" " * _GAP).join(map(fitted, row, widths)).rstrip())
