"""One table, and the notes that are needed to read it."""

from collections.abc import Collection, Iterator, Sequence

from rich import box
from rich.console import Console
from rich.table import Table

from benchmarks.figures import FIGURES, ONLY_OURS
from benchmarks.runner import Result
from benchmarks.senders import SENDERS, SINGLE_TRACE_SENDERS
from benchmarks.workloads.workload import SPANS_A_REQUEST


def print_report(results: Sequence[Result], versions: dict[str, str], peers: Collection[str]) -> None:
    compared = [name for name in versions if name not in peers] if peers else []
    table = Table("Figure", "Workload", "Unit", box=box.MARKDOWN)
    for heading in (*versions, *(f"{name} vs best peer" for name in compared), *["Goal"][: len(compared)]):
        table.add_column(heading, justify="right")
    for key, workload, row in _rows(results):
        figure = FIGURES[key]
        times = [_ratio(row[name], [row[peer] for peer in peers]) for name in compared] + [figure.goal][: len(compared)]
        cells = [_cell(row[name]) for name in versions] + [f"{each:.1f}x" if each else "" for each in times]
        table.add_row(figure.title, workload, figure.unit, *cells)
    Console(width=200).print(table)  # wide, so that no figure is cut short
    print(", ".join(f"{name} {version}" for name, version in versions.items()) + ".")
    print(f"{SENDERS} senders of {SPANS_A_REQUEST} spans a request; {SINGLE_TRACE_SENDERS} of one trace a request.")
    if compared:
        print("A ratio above 1 favours Tracegrade. The peers are sent fewer spans: by default, 10 to 20 s of work.")
    print(*dict.fromkeys(_notes(results)), sep="\n")


def ratios_with_goals(results: Sequence[Result], product: str, peers: Collection[str]) -> list[tuple[str, str, float]]:
    found = ((key, load, _ratio(row[product], [row[peer] for peer in peers])) for key, load, row in _rows(results))
    return [(key, load, ratio) for key, load, ratio in found if ratio and FIGURES[key].goal]


def _rows(results: Sequence[Result]) -> Iterator[tuple[str, str, dict[str, Result]]]:
    for key in FIGURES:
        for workload in dict.fromkeys(result.workload for result in results if result.figure == key):
            yield key, workload, {r.product: r for r in results if (r.figure, r.workload) == (key, workload)}


def _cell(result: Result) -> str:
    if result.value is None:
        return "n/a" if result.lacking else "[bold red]FAILED[/]"
    return f"{result.value:,.0f}" if result.value >= 100 else f"{result.value:.3g}"


def _ratio(ours: Result, peers: Sequence[Result]) -> float | None:
    theirs = [peer.value for peer in peers if peer.value]
    if not ours.value or not theirs or any(peer.failure for peer in peers):  # the one that failed may be the best
        return None
    return ours.value / max(theirs) if FIGURES[ours.figure].more_is_better else min(theirs) / ours.value


def _notes(results: Sequence[Result]) -> Iterator[str]:
    for result in results:
        if (sent := result.sent) and FIGURES[result.figure].unit == "spans/s":
            yield (
                f"Sent to {result.product}, {result.workload}, {result.figure}: {sent['spans']:,} spans of "
                f"{sent['protobuf_bytes'] / sent['spans'] / 1000:.1f} KB, {sent['traces']:,} traces, "
                f"{sent['requests']:,} requests."
            )
    for result in results:
        if result.rounds:
            values = ", ".join(f"{value:,.0f}" for value in result.rounds)
            yield f"Rounds of {result.product}, {result.workload}, {result.figure}: {values}."
    yield from (
        f"n/a for {r.product}, {r.figure}: {r.lacking}." for r in results if r.lacking and r.figure not in ONLY_OURS
    )
    yield from (f"FAILED for {r.product}, {r.workload}, {r.figure}: {r.failure}" for r in results if r.failure)
