"""Have a running server read its traces again."""

from rich.console import Console
from rich.progress import Progress

from tracegrade.api.cli.connection import rest_api


def reindex_all(server: str) -> None:
    traces = position = 0
    with rest_api(server) as api, Progress(console=Console(stderr=True)) as progress:
        task = progress.add_task("Reading", total=None)
        while not progress.finished:
            batch = api.post("reindex", after=position)
            traces, position = traces + batch["traces"], batch["position"]
            progress.update(task, completed=position, total=batch["end"])
    print(f"Read {traces:,} traces again.")
