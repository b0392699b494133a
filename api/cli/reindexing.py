"""Have a running server read its traces again."""

from rich.console import Console
from rich.progress import Progress

from tracegrade.api.cli.connection import ServerError, connected


def reindex_all(server: str) -> None:
    traces = position = 0
    with connected(server) as client, Progress(console=Console(stderr=True)) as progress:
        task = progress.add_task("Reading", total=None)
        while not progress.finished:
            response = client.post("/api/v1/reindex", params={"after": position})
            if response.status_code != 200:
                raise ServerError(f"{client.base_url} answered {response.status_code}: {response.text[:300]}")
            batch = response.json()
            traces, position = traces + batch["traces"], batch["position"]
            progress.update(task, completed=position, total=batch["end"])
    print(f"Read {traces:,} traces again.")
