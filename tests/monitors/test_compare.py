import json
import subprocess
from random import Random

import pytest

from benchmarks.compare import STORIES, verdicts
from tests.support.postgres import free_port
from tests.support.server import TRACEGRADE, Server
from tests.support.spans import EPOCH, SECOND, a_run, export
from tracegrade.collector.otlp.http import ORIGIN_HEADER
from tracegrade.collector.replays import register_replays
from tracegrade.monitors.compare import sampling
from tracegrade.store.bulk import grouped
from tracegrade.store.times import to_rfc3339


def runs(count, second=0, session=None, **fields):
    attributes = {"gen_ai.conversation.id": session}
    return [a_run(start=EPOCH + (second + n) * SECOND, attributes=attributes, **fields) for n in range(count)]


def released(version, traces, environment=None, service="tutor"):
    resource = {"service.version": version, "deployment.environment.name": environment}
    spans = [span for trace in traces for span in trace.spans]
    return export(spans, service, {name: value for name, value in resource.items() if value})


def release(rig, *what, **where):
    rig.send(released(*what, **where))
    rig.wait()


def compared(rig, **query):
    found = rig.get("/services/tutor/compare", **query)
    return found | {"rows": {row["label"]: row for row in found["signals"]}}


def at(second):
    return to_rfc3339(EPOCH + second * SECOND)


def test_a_vanished_tool_is_worse_with_examples_from_both_sides(rig):
    calling, silent = runs(20, 100), runs(40, 200, tools=["search"])
    release(rig, "1.3", runs(2))
    release(rig, "1.4", calling + runs(20, 300, tools=[]))
    release(rig, "1.5", silent)
    found = compared(rig)

    assert (found["verdict"], found["baseline"]["version"], found["candidate"]["version"]) == ("worse", "1.4", "1.5")
    assert found["explanation"].startswith("Worse: use of sumTool. Higher: use of search.")
    row = found["rows"]["use of sumTool"]
    assert (row["baseline"]["value"], row["candidate"]["value"], row["difference"]) == (0.5, 0, -0.5)
    assert row["baseline"]["interval"] == pytest.approx([0.352, 0.648], abs=0.001)
    assert row["difference_interval"] == pytest.approx([-0.648, -0.328], abs=0.001)
    assert row["baseline"]["trace_ids"] == [trace.id for trace in calling[:-4:-1]]
    assert row["candidate"]["trace_ids"] == [trace.id for trace in silent[:-4:-1]]
    assert compared(rig, candidate="1.4")["baseline"]["version"] == "1.3"


def test_fewer_failures_are_better_and_the_same_is_no_clear_change(rig):
    release(rig, "1", runs(30, failing=["sumTool"]))
    release(rig, "2", runs(30, 100))
    release(rig, "3", runs(30, 200))
    pairs = (("1", "2"), ("2", "3"), ("3", "1"), ("3", "not out yet"))
    found = [compared(rig, baseline=old, candidate=new)["verdict"] for old, new in pairs]
    assert found == ["better", "no_clear_change", "worse", "too_little_data"]


def test_a_conversation_has_one_vote(rig):
    release(rig, "1", runs(30))
    release(rig, "2", runs(60, 100, session="stuck", tools=[]))
    assert compared(rig)["verdict"] == "too_little_data"

    release(rig, "2", runs(39, 200))
    found = compared(rig)
    measure = found["rows"]["use of sumTool"]["candidate"]
    assert found["verdict"] == "no_clear_change"
    assert (measure["value"], measure["runs"], measure["conversations"]) == (39 / 40, 99, 40)


def test_imports_count_and_replays_do_not(rig):
    replays = runs(12, 200, tools=[])
    with rig.database.write() as connection:
        register_replays(connection, [trace.id for trace in replays], [], rig.now)
    headers = {"content-type": "application/x-protobuf", ORIGIN_HEADER: "import"}
    rig.http.post("/v1/traces", content=released("1", runs(3)), headers=headers).raise_for_status()
    release(rig, "2", runs(2, 100) + replays[:6])
    release(rig, "3", replays[6:])
    found = compared(rig)
    assert [(found[side]["version"], found[side]["runs"]) for side in ("baseline", "candidate")] == [("1", 3), ("2", 2)]


def test_time_ranges_need_no_version(rig):
    release(rig, None, runs(15) + runs(15, 100, tools=[]))
    assert (compared(rig)["verdict"], compared(rig)["baseline"]) == ("too_little_data", None)
    assert "in the environment 'prod'" in compared(rig, environment="prod")["explanation"]
    assert compared(rig, candidate_since=at(100))["verdict"] == "worse"
    found = compared(rig, baseline_since=at(1), baseline_until=at(5), candidate_since=at(5), candidate_until=at(15))
    assert (found["baseline"]["runs"], found["candidate"]["runs"]) == (4, 10)


def test_environments_and_other_services_are_never_mixed_in(rig):
    release(rig, "1", runs(5), "production")
    release(rig, "1", runs(20), "staging")
    release(rig, "2", runs(4, 100), "production")
    release(rig, "2", runs(1, 100), "staging")
    release(rig, "2", runs(9, 100), "production", service="other")
    release(rig, "3", runs(2, 200), "canary")

    def sides(**query):
        found = compared(rig, **query)
        return [(found[side]["environment"], found[side]["runs"]) for side in ("baseline", "candidate")]

    assert sides(candidate="2") == [("production", 5), ("production", 4)]
    assert sides(environment="staging") == [("staging", 20), ("staging", 1)]
    assert sides() == [("production", 4), ("canary", 2)]


def test_a_pass_rate_is_compared_only_under_the_same_params(rig):
    rig.monitor({"evaluator": "tool_coverage", "params": {"required_tools": ["sumTool"]}})
    release(rig, "1", runs(12))
    release(rig, "2", runs(12, 100, tools=["other"]))
    assert compared(rig)["rows"]["pass rate of tool_coverage (health)"]["verdict"] == "worse"

    stricter = [{"evaluator": "tool_coverage", "params": {"required_tools": ["divideTool"]}}]
    rig.api.patch("/monitors/health", json={"evaluators": stricter}).raise_for_status()
    release(rig, "3", runs(12, 200))
    row = compared(rig, baseline="1")["rows"]["pass rate of tool_coverage (health)"]
    assert (row["verdict"], row["baseline"]["value"], row["candidate"]["value"]) == ("too_little_data", None, 0)


def test_versions_are_listed_oldest_first_by_environment(rig):
    release(rig, "b\0", runs(3), "production", service="team/tutor")
    release(rig, "a", runs(2, 10), service="team/tutor")
    first = rig.get("/services/team%2Ftutor/versions", limit=1)
    rest = rig.get("/services/team%2Ftutor/versions", cursor=first["next_cursor"])
    assert [tuple(each.values()) for each in first["items"] + rest["items"]] == [
        ("b\0", "production", at(0), at(2), 3),
        ("a", None, at(10), at(11), 2),
    ]


def test_the_versions_of_any_range_are_exact(rig):
    random = Random(1)
    seconds = [random.randrange(span) for span in (150, 9000, 300_000) for _ in range(12)]
    sent = [(random.choice("ab"), random.choice(["live", None]), second) for second in seconds]
    for version, environment, second in sent:
        rig.send(released(version, runs(1, second), environment))
    rig.wait()
    for _ in range(25):
        low, high = sorted(second + random.randrange(2) for second in random.sample(seconds, 2))
        inside = grouped(
            (each for each in sorted(sent, key=lambda each: each[2]) if low <= each[2] < high), lambda each: each[:2]
        )
        expected = {(*key, at(own[0][2]), at(own[-1][2]), len(own)) for key, own in inside.items()}
        found = rig.get("/services/tutor/versions", since=at(low), until=at(high))["items"]
        assert {tuple(each.values()) for each in found} == expected


def test_a_service_that_only_took_part_has_no_versions(rig):
    rig.send(released("1", [trace := a_run()], "production"))
    rig.send(export([trace.span("query", trace.spans[0])], service="database"))
    rig.wait()
    assert rig.get("/services/database/versions")["items"] == []
    assert rig.api.get("/services/other/versions").status_code == 404


@pytest.mark.parametrize(("traces", "conversations", "read"), [(29, 5, (30, 10)), (6, 12, (36, 12))])
def test_a_large_side_is_read_in_whole_conversations_until_there_are_enough(
    rig, monkeypatch, traces, conversations, read
):
    monkeypatch.setattr(sampling, "ENOUGH_TRACES", traces)
    monkeypatch.setattr(sampling, "ENOUGH_CONVERSATIONS", conversations)
    release(rig, "1", [run for n in range(50) for run in runs(3, 3 * n, session=str(n))])
    release(rig, "2", runs(12, 200, tools=[]))
    found = compared(rig)
    assert (found["verdict"], found["sampled"], found["candidate"]["sampled"]) == ("worse", True, False)
    assert (found["baseline"]["runs"], found["baseline"]["conversations"]) == read


@pytest.mark.parametrize(
    ("query", "field"),
    [
        ({"baseline": "1", "candidate": "1"}, "candidate"),
        ({"baseline_until": at(9), "candidate_since": at(5)}, "candidate_since"),
        ({"candidate_since": at(9), "candidate_until": at(5)}, "candidate_since"),
        ({"baseline_since": at(1)}, "candidate_since"),
    ],
)
def test_sides_that_overlap_or_are_empty_are_refused(rig, query, field):
    release(rig, "1", runs(1))
    reply = rig.api.get("/services/tutor/compare", params=query)
    assert (reply.status_code, reply.json()["errors"][0]["field"]) == (422, field)


@pytest.mark.parametrize("story", STORIES)
def test_an_unchanged_service_is_rarely_worse_and_a_regression_nearly_always(story):
    if story.startswith("nothing"):
        assert verdicts(STORIES[story], 100, 30, trials=100)["worse"] <= 1
    else:
        assert verdicts(STORIES[story], 600, 600, trials=10)["worse"] >= 9


def test_the_commands_exit_code_gates_a_canary(tmp_path):
    def command(*words, url=None):
        words = [TRACEGRADE, "compare", *words, "--server", url or server.url]
        done = subprocess.run(words, capture_output=True, text=True)
        return done.returncode, done.stdout

    with Server(tmp_path, TRACEGRADE_SETTLE_SECONDS="0.1") as server:
        last = runs(30, 200, tools=["\x1b[2J"])
        for version, traces in (("1", runs(30)), ("2", runs(30, 100)), ("3", last)):
            server.send(released(version, traces))
        server.scores(last[-1].id)

        code, printed = command("tutor")
        assert (code, "use of sumTool\t100.0%\t0.0%" in printed, "\x1b" in printed) == (1, True, False)
        code, printed = command("tutor", "--candidate", "2", "--json")
        assert (code, json.loads(printed)["verdict"]) == (0, "no_clear_change")
        assert command("tutor", "--candidate", "4")[0] == 3
        assert command("tuter")[0] == command("tutor", "--candidate-since", "soon")[0] == 2
    assert command("tutor", url=f"http://127.0.0.1:{free_port()}")[0] == 3
