import re

import pytest

from tests.support.receiver import Receiver
from tests.support.spans import a_run
from tracegrade.api.dashboard.example_bodies import EXAMPLE_BODIES
from tracegrade.api.dashboard.operations import operations_of


def operations(rig):
    return {each.id: each for each in operations_of(rig.http.get("/openapi.json").json())}


def listed(rig, words=""):
    return re.findall(r'href="/docs/(\w+)"', rig.http.get("/docs", params={"q": words}).text)


def test_every_route_is_listed_and_has_a_page(sqlite_rig):
    assert sorted(listed(sqlite_rig)) == sorted(operations(sqlite_rig))
    assert {sqlite_rig.http.get(f"/docs/{each}").status_code for each in listed(sqlite_rig)} == {200}
    assert listed(sqlite_rig, "DELETE evalsets thread") == ["delete_thread"]
    assert listed(sqlite_rig, "<script>") == []


def test_fields_are_followed_through_references_and_lists(sqlite_rig):
    body = {field.name: field for field in operations(sqlite_rig)["create_monitor"].body().fields}
    assert (body["name"].is_required, body["name"].limits) == (True, ["up to 128 characters"])
    assert (body["type"].default, "past" in body["type"].choices) == ("future", True)
    assert "params" in [field.name for field in body["evaluators"].fields]


@pytest.fixture
def receiver():
    with Receiver() as receiver:
        yield receiver


def test_the_server_accepts_every_example_body(sqlite_rig, receiver):
    rig, by_id = sqlite_rig, operations(sqlite_rig)
    rig.settle(a_run())
    trace_id = rig.get("/traces")["items"][0]["trace_id"]
    rig.create("/evalsets", name="spare")
    names = {"Monitors": "tool-health", "Evaluators": "politeness", "Providers": "judge", "Evalsets": "regressions"}
    others = {"preview_evaluator": "step_success_rate", "replace_evalset": "spare", "import_evalset": "imported"}
    for operation_id, body in EXAMPLE_BODIES.items():
        operation = by_id[operation_id]
        path = operation.path.format(
            name=others.get(operation_id, names.get(operation.tag)), thread_id="adds", trace_id=trace_id
        )
        filled = {field: value for field, value in (("trace_id", trace_id), ("url", receiver.url)) if field in body}
        sent = body | filled if filled else body
        response = rig.http.request(operation.method, path, json=sent)
        assert response.is_success, (operation_id, response.text)
