"""Tracegrade beside its peers, on the same traces. Run `python -m benchmarks --help`."""

from pathlib import Path

REPOSITORY = Path(__file__).resolve().parent.parent
HOME = REPOSITORY / ".bench"  # the peers' environments, the stores of a run, and the servers' logs
