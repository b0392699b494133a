"""What the benchmark needs of a product. An instance is one server on one fresh store."""

import sqlite3
import subprocess
import time
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import ClassVar, Self

import httpx
import psutil

from benchmarks import HOME
from benchmarks.processes import environment_with, launched
from benchmarks.waiting import LOOPBACK, PATIENCE_SECONDS, Failure, wait_until
from tests.support.postgres import free_port

PAGE = 50


class Product(ABC):
    name: ClassVar[str]
    spans: ClassVar[dict[str, int]]  # how many it is sent, by kind of load
    lacks: ClassVar[dict[str, str]] = {}  # the figures that it cannot give, and why
    health_path: ClassVar[str]
    database_file: ClassVar[str]
    export_headers: ClassVar[dict[str, str]] = {}
    grpc_request_bytes: ClassVar[int | None] = None

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.port, self.grpc_port = free_port(), free_port()
        self.http = httpx.Client(base_url=f"http://{LOOPBACK}:{self.port}", timeout=PATIENCE_SECONDS, trust_env=False)
        self.processes: list[psutil.Process] = []
        self.start_seconds = 0.0

    @classmethod
    def log(cls) -> Path:
        return HOME / f"{cls.name}.log"

    @classmethod
    @contextmanager
    def running(cls) -> Iterator[Self]:
        # Not in the system's temporary folder, which may be in memory and make fsync free.
        HOME.mkdir(exist_ok=True)
        with TemporaryDirectory(prefix="store-", dir=HOME) as folder:
            product = cls(Path(folder))
            with product.serving():
                yield product

    @contextmanager
    def serving(self) -> Iterator[None]:
        started = time.perf_counter()
        with launched(self.command(), self.variables(), self.folder, self.log()) as process, closing(self.http):
            self.processes.insert(0, process)
            wait_until(lambda: self._is_ready(process), "the server to start")
            self.start_seconds = time.perf_counter() - started
            yield

    def _is_ready(self, process: psutil.Popen) -> bool:
        if process.poll() is not None:
            raise Failure(f"The server ended with code {process.returncode}.")
        try:
            return self.http.get(self.health_path).is_success
        except httpx.TransportError:
            return False

    def help_seconds(self) -> float:
        started = time.perf_counter()
        subprocess.run(
            [self.command()[0], "--help"], env=environment_with(self.variables()), capture_output=True, check=True
        )
        return time.perf_counter() - started

    def disk_bytes(self) -> int:
        """The database with its indexes, as it will be once the write-ahead log is folded in."""
        return self.ask_database("SELECT page_count * page_size FROM pragma_page_count, pragma_page_size")

    def ask_database(self, query: str) -> int:
        address = f"{(self.folder / self.database_file).as_uri()}?mode=ro"
        with closing(sqlite3.connect(address, uri=True, timeout=PATIENCE_SECONDS)) as connection:
            return int(connection.execute(query).fetchone()[0])

    def variables(self) -> dict[str, str]:
        return {}

    @classmethod
    @abstractmethod
    def prepare(cls) -> str:
        """Make sure that it is installed, and give its version."""

    @abstractmethod
    def command(self) -> list[str]: ...

    @abstractmethod
    def listed_spans(self) -> int: ...

    @abstractmethod
    def finish_ingest(self, traces: int) -> None:
        """Wait for any work that follows listing, and fail unless it holds this many traces."""

    @abstractmethod
    def list_traces(self) -> httpx.Response:
        """The newest `PAGE`."""

    @abstractmethod
    def get_trace(self, trace_id: str) -> httpx.Response:
        """With all its spans."""


class Scoring(Product):
    """A product that can score the traces that it holds."""

    @abstractmethod
    def timed_scoring(self, trace_ids: list[str]) -> tuple[float, list[str]]:
        """Apply the three tool rules to these, or to as many as it has time for. Gives the seconds, and which."""

    @abstractmethod
    def get_scores(self, trace_id: str) -> httpx.Response: ...
