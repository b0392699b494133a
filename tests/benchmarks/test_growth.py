from benchmarks.growth.actions import seconds_of, stocked
from benchmarks.growth.coverage import uncovered
from benchmarks.growth.evaluators import measure_evaluators
from benchmarks.growth.items import ITEMS
from benchmarks.growth.shapes import SHAPES
from benchmarks.growth.sizes import Size
from benchmarks.growth.timing import FLAT, LINEAR, Growth

SMALL = 0.05


def test_every_route_page_and_command_has_an_item_and_a_missing_one_is_named(sqlite_rig):
    openapi = sqlite_rig.http.get("/openapi.json").json()
    actions = [item.action for item in ITEMS]
    assert uncovered(actions, openapi) == []
    dropped = ("POST /sign-in < key.json", "GET /monitors/monitor0", "GET /monitors/feedback", "tracegrade key list")
    missing = uncovered([action for action in actions if action not in dropped], openapi)
    assert missing == ["POST /sign-in", "GET /monitors/{name}", "tracegrade key list"]


def test_requests_and_a_command_work_on_a_stocked_server(tmp_path):
    requests = [item.action for item in ITEMS if item.action.split()[0].isupper()]
    with stocked(tmp_path / "server", SMALL) as stock:
        assert all(seconds_of(action, stock, budget_seconds=0) > 0 for action in [*requests, "tracegrade monitors"])


def test_each_kind_of_evaluator_is_timed_on_every_shape():
    names = ["rule tool_trajectory, session", "prompt of groundedness, trace", "code, llm"]
    found = [(each.name, each.size) for shapes in measure_evaluators(SMALL, names.__contains__) for each in shapes]
    assert found == [(name, size) for name in names for size in SHAPES]


def test_only_growth_well_past_the_job_and_the_noise_is_too_steep():
    cases = [(LINEAR, 0.01, 0.15), (LINEAR, 0.01, 1), (FLAT, 0.01, 0.1), (FLAT, 0.0001, 0.001)]
    assert [Growth("item", Size.CALLS, *case).is_too_steep for case in cases] == [False, True, True, False]
