"""The report as text, for a terminal or a CI log."""

import textwrap
from collections.abc import Iterator, Sequence
from itertools import zip_longest
from typing import NamedTuple

from rich.cells import cell_len, set_cell_size

from tracegrade.evaluators.rules.wording import counted
from tracegrade.store.bulk import grouped
from tracegrade.suites.reports.failures import Comparison, Failure, Shortfall, failures
from tracegrade.suites.reports.report import Cause, Report, unchecked_causes
from tracegrade.suites.reports.wording import (
    clipped,
    gate_name,
    gate_rates,
    headline,
    log_line,
    notes,
    percent,
    scope,
    tally,
)

_WIDTHS = range(60, 121)
_FAILURES_SHOWN = 10
_TURNS_SHOWN = 3
_CALLS_SHOWN = 12
_NAMES_SHOWN = 10
_LONGEST_TEXT = 400  # more than a tool's name can be, so that only arguments are cut
_STYLES = {"passed": "green", "failed": "red", "open": "yellow", "unfinished": "yellow"}


class Line(NamedTuple):
    text: str = ""
    style: str = ""


def print_report(report: Report) -> None:
    from rich.console import Console  # not in the server, which wants only the layout
    from rich.text import Text

    console = Console()
    layout = Layout(min(max(console.width, _WIDTHS[0]), _WIDTHS[-1]))
    for line in layout.report(report):
        console.print(Text(log_line(line.text), line.style), soft_wrap=True)


def few_names(names: Sequence[str]) -> str:
    more = len(names) - _NAMES_SHOWN
    return ", ".join(names[:_NAMES_SHOWN]) + (f" and {more:,} more" if more > 0 else "")


class Layout:
    """Not Rich's tables and wrapping, which break a long word: a tool's name must stay whole, to be searched for."""

    def __init__(self, width: int) -> None:
        self._width = width

    def report(self, report: Report) -> Iterator[Line]:
        yield from self._wrapped("Suite ", f"{report.suite}: {scope(report)}", "bold")
        yield from self._failures(failures(report))
        yield from self._causes("NOT EVALUATED", report.errors)
        yield from self._causes("UNCHECKED", unchecked_causes(report))
        yield Line()
        yield from self._summary(report)
        yield Line()
        word, grounds = headline(report)
        yield Line(f"{word.upper()}: {grounds}", f"bold {_STYLES[report.verdict]}")

    def shortfall(self, shortfall: Shortfall) -> Iterator[Line]:
        if shortfall.message is not None:
            yield from self._wrapped(f"  Turn {shortfall.turn}: ", clipped(shortfall.message, _LONGEST_TEXT))
        for comparison in shortfall.comparisons:
            yield from self._comparison(comparison)
        if shortfall.answer:
            yield from self._wrapped("    Answer: ", clipped(shortfall.answer, _LONGEST_TEXT))
        for objection in shortfall.objections:
            said = clipped(" ".join(objection.explanation.split()), _LONGEST_TEXT)
            yield from self._wrapped("    - ", f"{objection.evaluator}: {said}")

    def _failures(self, found: list[Failure]) -> Iterator[Line]:
        # Every case gets a place before any gets a second.
        by_case = grouped(range(len(found)), lambda index: found[index].thread).values()
        ranked = sorted((rank, index) for own in by_case for rank, index in enumerate(own))
        shown = {index for _, index in ranked[:_FAILURES_SHOWN]}
        for failure in (found[index] for index in sorted(shown)):
            yield Line()
            remark = f" ({failure.remark})" if failure.remark else ""
            yield from self._wrapped("FAILED ", failure.thread + remark, "bold red")
            for shortfall in failure.shortfalls[:_TURNS_SHOWN]:
                yield from self.shortfall(shortfall)
            if more := failure.shortfalls[_TURNS_SHOWN:]:
                yield Line(f"  And {counted(len(more), 'more shortfall')} later in this conversation.")
        if rest := [failure for index, failure in enumerate(found) if index not in shown]:
            yield Line()
            yield Line(f"{counted(len(rest), 'more failure')}, in the HTML and JUnit reports:", "bold red")
            for evaluator, own in grouped(rest, lambda each: each.shortfalls[0].objections[0].evaluator).items():
                threads = list(dict.fromkeys(failure.thread for failure in own))
                yield from self._wrapped("  - ", f"{evaluator}: {few_names(threads)}")

    def _comparison(self, comparison: Comparison) -> Iterator[Line]:
        left = [f"Expected {comparison.subject}", *_cells(comparison.expected)]
        right = [f"Actual {comparison.subject}", *_cells(comparison.actual)]
        left_width, right_width = (max(map(cell_len, cells)) for cells in (left, right))
        if 4 + left_width + 3 + right_width <= self._width:
            for row, (expected, actual) in enumerate(zip_longest(left, right, fillvalue="")):
                yield Line(f"    {set_cell_size(expected, left_width)} | {actual}".rstrip(), "" if row else "dim")
            return
        for title, *cells in (left, right):
            yield Line(f"    {title}", "dim")
            for cell in cells:
                yield from self._wrapped("      ", cell, hanging=2 if comparison.subject == "calls" else 0)

    def _causes(self, title: str, found: Sequence[Cause]) -> Iterator[Line]:
        for cause in found:
            yield Line()
            reason = "" if cause.reason == "unchecked" else f" {cause.reason}"
            yield Line(f"{title}{reason} ({counted(cause.trials, 'trial')})", "bold yellow")
            for explanation in cause.explanations:
                yield from self._wrapped("  - ", clipped(" ".join(explanation.split()), _LONGEST_TEXT))
            yield from self._wrapped("  Cases: ", few_names(cause.threads))

    def _summary(self, report: Report) -> Iterator[Line]:
        flaky = [f"{case.thread} ({case.counts.passed}/{case.counts.evaluated})" for case in report.flaky]
        named = {"Newly failing": report.newly_failing, "Newly passing": report.newly_passing, "Flaky": flaky}
        for title, names in named.items():
            yield from self._wrapped(f"{title}: ", few_names(names))
        estimates = report.pass_at_k if len(report.pass_at_k) > 1 else []
        for each in estimates[:-1][:4] + estimates[-1:]:
            rates = f"pass@{each.k} {percent(each.pass_at_k):>5}   pass^{each.k} {percent(each.pass_hat_k):>5}"
            yield Line(f"{rates}   over {counted(each.cases, 'case')}")
        for note in notes(report):
            yield from self._wrapped("", note)
        for gate in report.gates:
            text = f"{gate_name(gate, report)}: {gate_rates(gate)} ({tally(gate.counts)})"
            yield from self._wrapped(f"Gate {gate.verdict:<6}  ", text, _STYLES[gate.verdict])

    def _wrapped(self, lead: str, text: str, style: str = "", hanging: int = 0) -> Iterator[Line]:
        lines = textwrap.wrap(
            log_line(text),
            self._width,
            initial_indent=lead,
            subsequent_indent=" " * (len(lead) + hanging),
            break_long_words=False,
            break_on_hyphens=False,
        )
        return (Line(line, style) for line in lines)


def _cells(lines: Sequence[str]) -> list[str]:
    cells = [log_line(clipped(line, _LONGEST_TEXT)) for line in lines[:_CALLS_SHOWN]]
    return cells + ([f"and {len(lines) - _CALLS_SHOWN:,} more"] if len(lines) > _CALLS_SHOWN else [])
