"""A short cut of each scenario. Only violations count here: the targets of speed are for `make faults`."""

import sys
from dataclasses import replace

import pytest

from benchmarks.faults import cluster, kills, outages, overload
from benchmarks.faults.trial import Plan

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="The harness reserves ports as only Linux allows.")

WITHOUT_A_JUDGE = ("rules", "code", "sessions")  # loading litellm takes seconds


@pytest.fixture
def plan(tmp_path):
    return Plan(tmp_path, kills=3, seconds=1)


def test_nothing_is_lost_or_scored_twice_when_a_server_is_killed(plan):
    findings = kills.kills(plan)
    assert findings.violations == []
    assert sum(findings.figures["kills"].values()) == 3 and findings.figures["judge calls"]


@pytest.mark.usefixtures("new_postgres_database")
def test_nor_when_a_cluster_is_killed_and_its_database_restarts(plan):
    findings = kills.cluster(replace(plan, kills=2, monitors=WITHOUT_A_JUDGE))
    assert findings.violations == []
    assert findings.figures["database restarts"] == {"immediate": 1, "fast": 1}


@pytest.mark.usefixtures("new_postgres_database")
def test_two_workers_make_each_call_once_and_keep_to_one_budget(plan):
    assert cluster.scaling(plan).violations == []


@pytest.mark.parametrize("scenario", [outages.file_size_limit, outages.locked_sqlite])
def test_a_store_that_cannot_be_written_gives_503_and_then_service_resumes(plan, scenario):
    assert scenario(replace(plan, monitors=WITHOUT_A_JUDGE)).violations == []


@pytest.mark.usefixtures("new_postgres_database")
def test_so_does_a_locked_postgresql(plan):
    assert outages.locked_postgres(replace(plan, monitors=["rules"])).violations == []


def test_under_a_flood_rest_answers_and_what_was_acknowledged_is_scored(plan):
    assert overload.overload(plan).violations == []
