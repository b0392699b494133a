"""A product that is installed on first use, into a virtual environment of its own."""

import subprocess
import sys
import venv
from typing import ClassVar

from benchmarks import HOME
from benchmarks.products.product import Product
from benchmarks.waiting import Failure


class Peer(Product):
    distribution: ClassVar[str]
    version: ClassVar[str]
    constraints: ClassVar[tuple[str, ...]] = ()
    traces_table: ClassVar[str]

    @classmethod
    def program(cls, name: str) -> str:
        return str(HOME / cls.name / "bin" / name)

    @classmethod
    def prepare(cls) -> str:
        if not any((HOME / cls.name).glob(f"lib/*/site-packages/{cls.distribution}-{cls.version}.dist-info")):
            print(f"Installing {cls.name} {cls.version} into {HOME / cls.name}.", file=sys.stderr)
            venv.create(HOME / cls.name, with_pip=True, symlinks=True)
            pip = [cls.program("python"), "-m", "pip", "install", "--quiet", "--disable-pip-version-check"]
            subprocess.run([*pip, f"{cls.distribution}=={cls.version}", *cls.constraints], check=True)
        return cls.version

    def listed_spans(self) -> int:
        # A reply does not mean stored, and paging through a peer's API would slow it down.
        return self.ask_database("SELECT count(*) FROM spans")

    def finish_ingest(self, traces: int) -> None:
        if (stored := self.ask_database(f"SELECT count(*) FROM {self.traces_table}")) != traces:
            raise Failure(f"{stored} traces are stored, of {traces} sent.")
