"""The detector on made-up runs, with no database."""

import random

import pytest

from benchmarks.drift import SCENARIOS, raises_false_alarm, runs_to_flag
from tests.support.spans import EPOCH, SECOND
from tracegrade.monitors.drift.detector import look
from tracegrade.monitors.drift.recovery import accept
from tracegrade.monitors.drift.signals import Run
from tracegrade.monitors.drift.stream import LAST_TURN, WINDOW, Stream


class Agent:
    def __init__(self):
        self.stream, self.chance, self.made = Stream(), random.Random(7), 0
        self.history = []  # the leading subjects after each look at which they changed

    def run(self, version=None, refund=0.3, search=0.5, fails=0, latency=1000, seconds=1, **fields):
        self.made += 1
        at = EPOCH + self.made * seconds * SECOND
        if self.chance.random() < fails:
            return Run(self.made, at, at, version, failed=True, **fields)
        tools = tuple(name for name, share in (("refund", refund), ("search", search)) if self.chance.random() < share)
        amounts = {"llm_calls": 1 + len(tools), "latency_ms": latency * self.chance.lognormvariate(0, 0.3)}
        return Run(self.made, at, at, version, tools=tools, **amounts, **fields)

    def runs(self, count, version=None, **behaviour):
        return [self.run(version, **behaviour) for _ in range(count)]

    def send(self, runs, a_look=100):
        for start in range(0, len(runs), a_look):
            look(self.stream, runs[start : start + a_look], horizon=2 * EPOCH)
            if self.alerts != (self.history or [[]])[-1]:
                self.history.append(self.alerts)
        return self.alerts

    def does(self, count, version=None, **behaviour):
        return self.send(self.runs(count, version, **behaviour))

    @property
    def alerts(self):
        return [incident.changes[0].signal.subject for incident in self.stream.incidents]


@pytest.fixture
def agent():
    return Agent()


@pytest.mark.parametrize("name", [name for name, scenario in SCENARIOS.items() if scenario.within])
def test_the_simulated_changes_are_flagged_in_time(name):
    delays = [runs_to_flag(SCENARIOS[name], f"test {trial}", 75) for trial in range(10)]
    assert sorted(delays)[-2] <= SCENARIOS[name].within


@pytest.mark.parametrize("name", [name for name, scenario in SCENARIOS.items() if not scenario.within])
def test_the_simulated_steady_streams_raise_no_alarm(name):
    assert not raises_false_alarm(SCENARIOS[name], "test", 500)


def test_an_alert_outlasts_its_baseline_and_ends_once_when_the_tool_is_back(agent):
    agent.does(600)
    assert agent.does(2 * WINDOW, refund=0) == ["refund"]
    assert agent.does(100) == []
    agent.does(1000)
    assert agent.history == [["refund"], []]


def test_a_partial_recovery_does_not_flap(agent):
    agent.does(600)
    agent.does(100, refund=0)
    agent.does(3000, refund=0.12)
    assert agent.history == [["refund"]]


def test_a_baseline_and_a_long_change_may_arrive_at_once_and_in_any_order(agent):
    runs = agent.runs(1000) + agent.runs(3 * WINDOW, refund=0)
    agent.chance.shuffle(runs)
    assert agent.send(runs, a_look=len(runs)) == ["refund"]


@pytest.mark.parametrize(
    ("change", "subjects"),
    [
        ({"fails": 0.5}, ["failure_rate"]),
        ({"fails": 1}, ["failure_rate"]),
        ({"latency": 5000}, ["latency_ms"]),
        ({"latency": 2000}, []),
        ({"latency": 100}, []),
        ({"refund": 0.15}, []),
    ],
)
def test_with_no_release_only_a_large_change_for_the_worse_alerts(agent, change, subjects):
    agent.does(1000)
    assert agent.does(600, **change) == subjects


def test_a_halving_alerts_with_no_release_once_it_has_lasted_a_day(agent):
    agent.does(1000, seconds=120)
    assert agent.does(600, seconds=120, refund=0.13) == []
    assert agent.does(300, seconds=120, refund=0.13) == ["refund"]


def test_a_release_answers_for_a_smaller_change_but_not_for_outliers(agent):
    agent.does(500, "1")
    assert agent.send([agent.run("2", latency=10**6 if n % 20 == 0 else 1000) for n in range(500)]) == []
    assert agent.does(100, "3", latency=2200) == ["latency_ms"]


def test_a_tool_that_appears_alerts_until_it_is_accepted(agent):
    agent.does(500, refund=0)
    assert agent.does(100) == ["refund"]
    accept(agent.stream, agent.stream.incidents[0])
    assert agent.does(600) == []
    assert agent.does(100, refund=0) == ["refund"]


def test_signals_found_at_different_times_share_an_alert_and_a_later_cause_has_its_own(agent):
    agent.does(1000, refund=0.05)
    assert agent.does(100, refund=0, latency=5000) == ["latency_ms"]
    assert agent.does(700, refund=0, latency=5000) == ["refund"]
    assert agent.does(100, refund=0, latency=5000, search=0) == ["refund", "search"]


def test_an_alert_stays_for_a_signal_that_has_not_recovered_with_the_rest(agent):
    agent.does(500)
    agent.does(100, refund=0, latency=5000)
    assert agent.does(200, latency=5000) == ["latency_ms"]
    assert agent.does(100) == []


def test_a_canary_alerts_while_it_runs_and_again_if_it_is_shipped_again(agent):
    agent.does(500, "1")
    agent.send([agent.run("2", refund=0) if n % 10 == 0 else agent.run("1") for n in range(3000)])
    assert agent.history == [["refund"]]
    assert agent.does(300, "1") == []
    assert agent.does(100, "2", refund=0) == ["refund"]


def test_an_accepted_canary_is_not_compared_with_the_version_beside_it(agent):
    def side_by_side():
        return agent.send([agent.run("2", refund=0) if n % 2 else agent.run("1") for n in range(600)])

    assert side_by_side() == ["refund"]
    accept(agent.stream, agent.stream.incidents[0])
    assert side_by_side() == []


def test_a_version_that_mends_it_resolves_the_alert_and_one_that_does_not_keeps_it(agent):
    agent.does(500, "1")
    agent.does(100, "2", refund=0)
    agent.does(300, "3", refund=0)
    agent.does(600, "4")
    assert agent.history == [["refund"], []]


def test_versions_with_few_runs_are_pooled(agent):
    agent.send([agent.run(f"c{n // 8}", refund=0.3 * (n < 800)) for n in range(900)])
    (incident,) = agent.stream.incidents
    assert incident.is_release
    assert incident.version in {"c98", "c99", "c100"}


def test_a_burst_from_one_conversation_neither_alerts_nor_pushes_out_the_baseline(agent):
    agent.does(500)
    assert agent.send([agent.run(refund=0, conversation=1, turn=min(n, LAST_TURN)) for n in range(3000)]) == []
    assert agent.does(100, refund=0) == ["refund"]


def test_a_tool_of_later_turns_is_watched_and_young_conversations_do_not_hide_it(agent):
    def turns(names, turn, refund):
        return agent.send([agent.run(conversation=name, turn=turn, refund=refund) for name in names])

    turns(range(300), 0, refund=0)
    turns(range(300), 1, refund=0.6)
    assert turns(range(300, 700), 0, refund=0) == []
    assert turns(range(300, 350), 1, refund=0) == ["refund"]


@pytest.mark.parametrize("clock_ahead", [0, 3600 * SECOND])
def test_slow_runs_that_are_still_going_do_not_look_like_a_vanished_tool(clock_ahead):
    stream, millisecond = Stream(), SECOND // 1000
    runs = []
    for number in range(1500):
        start, slow = EPOCH + number * 50 * millisecond, number % 3 == 0
        latency = 20_000 if slow else 500
        heard_at = start + latency * millisecond
        runs.append(Run(number, start + clock_ahead, heard_at, tools=("research",) * slow, latency_ms=latency))
    now = start

    assert look(stream, [run for run in runs if run.heard_at <= now], now)
    assert stream.incidents == []


def test_runs_that_arrive_before_their_recorded_end_raise_no_alarm_while_they_wait(agent):
    def quick_and_slow(count, version):
        return [agent.run(version, latency=agent.chance.choice([300, 3000]), seconds=0) for _ in range(count)]

    agent.send(quick_and_slow(600, "1"))
    now, new = EPOCH + 100 * SECOND, quick_and_slow(200, "2")
    for run in new:
        run.start_time = run.heard_at = now
    for tenths in range(100):
        look(agent.stream, [] if tenths else new, now + tenths * SECOND // 10)
        assert agent.alerts == []


def test_memory_is_bounded_with_thousands_of_tools_and_versions():
    stream = Stream()
    look(stream, [Run(n, n, n, f"v{n // 2}", tools=(f"tool{n}",)) for n in range(2 * WINDOW)], EPOCH)
    assert (len(stream.runs), len(stream.ranks), stream.incidents) == (WINDOW, WINDOW // 2, [])


def test_runs_with_one_start_time_are_taken_in_order_of_arrival(agent):
    agent.does(500, seconds=0)
    assert agent.does(100, seconds=0, refund=0) == ["refund"]
    assert agent.does(100, seconds=0) == []
