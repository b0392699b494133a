from xml.etree import ElementTree

from benchmarks.chart import chart
from benchmarks.report import ratios_with_goals
from benchmarks.runner import Result, with_medians

PEERS = ["one", "other"]


def test_a_ratio_is_against_the_better_peer_and_none_is_given_if_a_peer_failed():
    values = {"http": (900, 30, 10), "list": (2, 9, 5), "idle": (1, 2, 3), "get": (1, 4, None)}
    results = [
        Result(product, figure, "small", value, failure=None if value else "It crashed.")
        for figure, row in values.items()
        for product, value in zip(["ours", *PEERS], row, strict=True)
    ]
    assert ratios_with_goals(results, "ours", PEERS) == [("http", "small", 30), ("list", "small", 2.5)]


def test_rounds_give_their_median_unless_one_failed():
    steady = [Result("ours", "http", "small", value) for value in (5, 9, 6)]
    shaky = [Result("one", "http", "small", 3), Result("one", "http", "small", failure="It crashed.")]
    once = Result("ours", "http", "large", 2)
    middle, *others = with_medians([*steady, *shaky, once])
    assert (middle.value, middle.rounds, others) == (6, (5, 9, 6), [shaky[1], once])


def test_the_chart_tells_a_missed_goal_from_a_met_one():
    drawn = ElementTree.fromstring(chart([("http", "small", 30), ("list", "small", 2.5), ("start", "", 12)]))
    missed, met, also_met = drawn.findall("{*}rect[@x]")
    assert missed.get("fill") != met.get("fill") == also_met.get("fill")
    assert int(missed.get("width")) > int(also_met.get("width")) > int(met.get("width"))
    assert "Ingest, HTTP protobuf, small" in drawn.itertext()
