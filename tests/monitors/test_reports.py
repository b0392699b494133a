import random

import pytest

from tests.support.spans import EPOCH, SECOND, a_run, export
from tracegrade.collector import finding
from tracegrade.monitors.reports import wilson_interval
from tracegrade.store.times import to_rfc3339


def test_only_scores_enter_the_mean_and_all_counts_stand_beside_it(rig):
    rig.monitor()
    assert rig.get("/monitors/health/summary")["evaluators"][0]["mean"] is None
    half, skipped = a_run(["a", "b"], ["a"]), a_run([])
    rig.settle(a_run(), skipped, resource={"service.version": "1"})
    rig.settle(half, resource={"service.version": "2"})

    summary = rig.get("/monitors/health/summary", group_by="version")
    assert summary["evaluators"] == [
        {
            "name": "step_success_rate",
            "scored": 2,
            "skipped": 1,
            "errors": 0,
            "mean": 0.75,
            "pass_rate": 0.5,
            "pass_rate_interval": pytest.approx([0.0945, 0.9055], abs=1e-4),
            "reasons": {"no_tool_calls": 1},
        }
    ]
    assert [(group["value"], group["evaluators"][0]["mean"]) for group in summary["groups"]] == [("1", 1), ("2", 0.5)]
    for query, trace in (
        ({"passed": False}, half),
        ({"status": "skipped"}, skipped),
        ({"reason": "no_tool_calls"}, skipped),
    ):
        assert [item["trace_id"] for item in rig.get("/monitors/health/scores", **query)["items"]] == [trace.id]
    assert rig.get("/monitors/health/scores", evaluator="other")["items"] == []


def test_any_range_adds_up_to_the_results_in_it(rig):
    dice = random.Random(7)
    rig.monitor()
    passing = {EPOCH + dice.randrange(4 * 3600) * SECOND: dice.random() < 0.7 for _ in range(300)}
    traces = [a_run(failing=[] if passed else ["sumTool"], start=start) for start, passed in passing.items()]
    rig.send(export([span for trace in traces for span in trace.spans]))
    rig.wait()

    for _ in range(25):
        edges = [*dice.sample(sorted(passing), 3), EPOCH + 3600 * SECOND, EPOCH + 61 * 60 * SECOND]
        since, until = sorted(dice.sample(edges, 2))
        inside = [passed for start, passed in passing.items() if since <= start < until]
        period = {"since": to_rfc3339(since), "until": to_rfc3339(until)}
        (figures,) = rig.get("/monitors/health/summary", **period)["evaluators"]
        assert figures["scored"] == len(inside)
        assert figures["mean"] == figures["pass_rate"] == (pytest.approx(sum(inside) / len(inside)) if inside else None)
        for bucket in ("minute", "hour", "day"):
            series = rig.get("/monitors/health/timeseries", bucket=bucket, **period)["items"]
            assert sum(item["evaluators"][0]["scored"] for item in series) == len(inside)

    assert rig.get("/monitors/health/timeseries")["bucket"] == "minute"
    hours = rig.get("/monitors/health/timeseries", bucket="hour")["items"]
    assert [item["start"] for item in hours] == [f"2027-01-15T{hour:02}:00:00Z" for hour in (8, 9, 10, 11)]
    everything = {"since": "0001-01-01T00:00:00Z", "until": "9999-01-01T00:00:00Z"}
    assert rig.get("/monitors/health/summary", **everything)["evaluators"][0]["scored"] == len(passing)


def every_page(rig, path, **query):
    page = rig.get(path, limit=7, **query)
    yield from page["items"]
    if page["next_cursor"]:
        yield from every_page(rig, path, **query | {"cursor": page["next_cursor"]})


@pytest.mark.parametrize("few", [3, 1000])
def test_filtered_pages_hold_each_match_once_and_in_order_across_days(rig, monkeypatch, few):
    monkeypatch.setattr(finding, "_FEW", few)
    monkeypatch.setattr(finding, "_FEW_WITHOUT_TIMES", few)
    dice = random.Random(few)
    rig.monitor()
    starts = sorted(EPOCH - dice.choice([0, 1, 2, 23, 24, 75]) * 3600 * SECOND + n * 31 * SECOND for n in range(80))
    runs = []
    for start in starts:
        version, passed = dice.choice("1112"), dice.random() < 0.6
        run = a_run(failing=[] if passed else ["sumTool"], start=start)
        rig.send(export(run.spans, resource={"service.version": version}))
        runs.append((start, run.id, version, passed))
    rig.wait()

    for _ in range(8):
        since, until = sorted(dice.sample(starts, 2))
        period = {"since": to_rfc3339(since), "until": to_rfc3339(until)}
        inside = [run for run in reversed(runs) if since <= run[0] < until]
        version, passed = dice.choice("123"), dice.random() < 0.5
        expected = [trace_id for _, trace_id, *its in inside if its == [version, passed]]
        for path, more in (("/monitors/health/scores", {}), ("/traces", {"origin": "live", "tool": "sumTool"})):
            found = every_page(rig, path, version=version, passed=passed, **period, **more)
            assert [item["trace_id"] for item in found] == expected, path
        (figures,) = rig.get("/monitors/health/summary", **period)["evaluators"]
        minutes = every_page(rig, "/monitors/health/timeseries", bucket="minute", **period)
        assert figures["scored"] == sum(item["evaluators"][0]["scored"] for item in minutes) == len(inside)
    assert rig.get("/traces", origin="import")["items"] == []


def test_the_interval_matches_published_values():
    assert wilson_interval(81, 263) == pytest.approx((0.2553, 0.3662), abs=1e-4)
    assert wilson_interval(0, 20) == pytest.approx((0, 0.1611), abs=1e-4)
