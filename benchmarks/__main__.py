"""The command."""

import json
import signal
import sys
from collections.abc import Collection
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer
from google.protobuf.message import DecodeError

from benchmarks import HOME
from benchmarks.chart import chart
from benchmarks.figures import FIGURES
from benchmarks.isolation import enter_loopback_namespace
from benchmarks.machine import describe_machine
from benchmarks.products.mlflow import MLflow
from benchmarks.products.peer import Peer
from benchmarks.products.phoenix import Phoenix
from benchmarks.products.tracegrade import Tracegrade, TracegradeOnPostgres
from benchmarks.report import print_report, ratios_with_goals
from benchmarks.runner import Runner, with_medians
from benchmarks.workloads import sources

PRODUCTS = {product.name: product for product in (Tracegrade, TracegradeOnPostgres, MLflow, Phoenix)}
WORKLOADS = {"small": sources.small, "large": sources.large}


def main(
    products: Annotated[str, typer.Option(help=f"Any of {', '.join(PRODUCTS)}.")] = "tracegrade,mlflow,phoenix",
    figures: Annotated[str, typer.Option(help="The figures to take.")] = ", ".join(FIGURES),
    workloads: Annotated[
        str, typer.Option(help="Most figures use only the first. `file` is --replay.")
    ] = "small,large",
    replay: Annotated[
        Path | None, typer.Option(exists=True, dir_okay=False, help="An OTLP protobuf file: one more workload.")
    ] = None,
    scale: Annotated[float, typer.Option(min=0.001, help="Multiplies the spans that Tracegrade is sent.")] = 1,
    peer_scale: Annotated[float, typer.Option(min=0.001, help="Multiplies the spans that the peers are sent.")] = 1,
    rounds: Annotated[
        int, typer.Option(min=1, help="How often the products take turns at `http`, whose median is given.")
    ] = 3,
    seed: int = 1,
    json_path: Annotated[
        Path | None, typer.Option("--json", dir_okay=False, help="Also write the figures, hardware and versions here.")
    ] = None,
    chart_path: Annotated[
        Path | None, typer.Option("--chart", dir_okay=False, help="Also draw the first product's ratios here, as SVG.")
    ] = None,
) -> None:
    """Measure Tracegrade beside its peers. Lists are separated by commas. Exits 1 if any figure failed."""
    chosen = [PRODUCTS[name] for name in _choose("--products", products, PRODUCTS)]
    wanted = _choose("--figures", figures, FIGURES)
    known = WORKLOADS | ({"file": lambda: _read(replay)} if replay else {})
    names = _choose("--workloads", workloads + ",file" * bool(replay), known)
    originals = {name: known[name]() for name in names}
    for option, path in (("--json", json_path), ("--chart", chart_path)):
        if path and not path.parent.is_dir():
            raise typer.BadParameter(f"There is no folder {path.parent}.", param_hint=option)

    HOME.mkdir(exist_ok=True)
    versions = {product.name: product.prepare() for product in chosen}  # while there is still a network
    peers = [product.name for product in chosen if issubclass(product, Peer)]
    if peers and not enter_loopback_namespace() and Phoenix in chosen:
        print("Warning: no network namespace, so Phoenix's gRPC port is open on every interface.", file=sys.stderr)
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the servers are stopped too

    machine = describe_machine()
    runners = [Runner(product, originals, peer_scale if product.name in peers else scale, seed) for product in chosen]
    turns = [wanted, *[{"http"}.intersection(wanted)] * (rounds - 1)]
    results = list(with_medians(result for turn in turns for runner in runners for result in runner.run(turn)))

    print_report(results, versions, peers)
    if chart_path:
        chart_path.write_text(chart(ratios_with_goals(results, chosen[0].name, peers)))
    if json_path:
        rows = [asdict(result) | {"unit": FIGURES[result.figure].unit} for result in results]
        document = {"machine": machine, "versions": versions, "seed": seed, "results": rows}
        json_path.write_text(json.dumps(document, indent=2) + "\n")
    raise typer.Exit(int(any(result.failure for result in results)))


def _choose(option: str, text: str, known: Collection[str]) -> list[str]:
    names = list(dict.fromkeys(name.strip() for name in text.split(",")))
    if unknown := [name for name in names if name not in known]:
        raise typer.BadParameter(f"{unknown[0]!r} is not one of {', '.join(known)}.", param_hint=option)
    return names


def _read(path: Path) -> list[sources.Source]:
    try:
        if found := sources.from_file(path):
            return found
    except DecodeError:
        pass
    raise typer.BadParameter("It is not an OTLP protobuf export with spans in it.", param_hint="--replay")


if __name__ == "__main__":
    typer.run(main)
