"""The audit must see damage that is planted in the store."""

import itertools
import sqlite3
import sys
from contextlib import closing
from random import Random

import pytest

from benchmarks.faults.audit import audit
from benchmarks.faults.exporters import STORED, over_http
from benchmarks.faults.nodes import Node
from benchmarks.faults.rest import await_idle
from benchmarks.faults.scoring import add_monitors
from benchmarks.faults.traffic import turns
from tests.support.server import eventually
from tests.support.spans import export
from tracegrade.monitors.result import ResultRow

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="The harness reserves ports as only Linux allows.")

COLUMNS = ", ".join(ResultRow._fields)
ONE = "id = (SELECT min(id) FROM results WHERE evaluator = 'sequence_adherence')"
LATER_CHUNK = "SELECT max(id) FROM chunks GROUP BY trace_key HAVING count(*) > 1 LIMIT 1"
DAMAGE = {
    "Lost span": f"DELETE FROM chunks WHERE id = ({LATER_CHUNK})",
    "Missing result": f"DELETE FROM results WHERE {ONE}",
    "Duplicate result": f"INSERT INTO results ({COLUMNS}) SELECT {COLUMNS} FROM results WHERE {ONE}",
    "Stale result": f"UPDATE results SET revision = 0 WHERE {ONE}",
    "Wrong result": f"UPDATE results SET score = score + 0.1 WHERE {ONE}",
    "Wrong roll-up: the summary": "UPDATE result_totals SET passes = 0",
    "Wrong roll-up: tutor counts": "UPDATE services SET spans = spans + 1",
}


@pytest.fixture(scope="module")
def scored(tmp_path_factory):
    """A server, what it was sent, and a copy of its store."""
    sent = list(itertools.islice(turns(Random(1)), 12))
    with Node(tmp_path_factory.mktemp("audit"), "server") as node, closing(sqlite3.connect(":memory:")) as copy:
        node.await_ready()
        add_monitors(node, ["rules"])
        for body in (export(spans, turn.service) for turn in sent for _, spans in turn.parts):
            eventually(lambda body=body: over_http(node, body) == STORED)
        await_idle(node)
        with closing(sqlite3.connect(node.data_dir / "tracegrade.db", timeout=60, isolation_level=None)) as store:
            store.backup(copy)
            yield node, sent, store, copy


@pytest.mark.parametrize("violation", DAMAGE)
def test_planted_damage_is_found(scored, violation):
    node, sent, store, copy = scored
    copy.backup(store)
    assert audit(node, sent) == []
    store.execute(DAMAGE[violation])
    assert [found for found in audit(node, sent) if found.startswith(violation)]
