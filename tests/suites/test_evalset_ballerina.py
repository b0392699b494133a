import json

import pytest

from tracegrade.store.errors import Invalid
from tracegrade.suites.evalsets.ballerina import from_ballerina, to_ballerina
from tracegrade.suites.evalsets.model import Call

TIMES = {"startTime": "2027-01-01T10:00:00.000Z", "endTime": [1798797602, 0.15]}
TRACK, CLOCK = {"name": "track", "arguments": {"id": 7}, "id": "c1"}, {"name": "clock", "arguments": None}


def a_trace(message, output, **more):
    asked = {"role": "user", "content": message}
    return {"id": message, "userMessage": asked, "iterations": [], "output": output, "tools": [], **TIMES, **more}


def a_document():
    asking = {"history": [], "output": {"role": "assistant", "content": None, "toolCalls": [CLOCK, TRACK]}, **TIMES}
    found = {"role": "assistant", "content": "In Leeds.", "toolCalls": None}
    traces = [
        a_trace("Where?", found, toolCalls=[TRACK, CLOCK, TRACK], iterations=[asking]),
        a_trace("Why?", "Timeout"),
    ]
    thread = {"id": "parcel", "description": "", "traces": traces, "created_on": "today"}
    return {"id": "set-1", "name": "Parcel desk", "description": "Tracking", "threads": [thread], "created_on": "today"}


def test_a_file_means_what_it_means_to_ballerina():
    first, second = from_ballerina(a_document(), None).threads[0].turns
    track, clock = Call(name="track", arguments={"id": 7}), Call(name="clock", arguments={})
    assert (first.answer, first.tool_calls) == ("In Leeds.", [[track, clock], track])
    assert (second.answer, second.tool_calls) == (None, [])


def test_a_round_trip_through_storage_loses_nothing(rig):
    rig.create("/evalsets", **a_document())
    assert rig.get("/evalsets/Parcel-desk/export") == a_document()

    whole = rig.get("/evalsets/Parcel-desk")
    rig.api.delete("/evalsets/Parcel-desk")
    assert rig.create("/evalsets", **whole) == whole
    assert rig.get("/evalsets/Parcel-desk/export") == a_document()


def test_an_edit_made_in_yaml_changes_only_what_was_edited(sqlite_rig):
    sqlite_rig.create("/evalsets", **a_document())
    text = sqlite_rig.api.get("/evalsets/Parcel-desk/export?format=yaml").text.replace("Leeds", "York")
    assert sqlite_rig.api.post("/evalsets/Parcel-desk/import?format=yaml&replace=true", content=text).status_code == 200
    expected = a_document()
    expected["threads"][0]["traces"][0]["output"] = {"role": "assistant", "content": "In York."}
    assert sqlite_rig.get("/evalsets/Parcel-desk/export") == expected


def test_our_extras_ride_on_the_thread_until_the_calls_are_edited_in_the_file():
    evalset = from_ballerina(a_document(), None)
    evalset.threads[0].turns[0].tool_calls = [Call(name="track")]
    document = json.loads(json.dumps(to_ballerina(evalset)))
    trace = document["threads"][0]["traces"][0]
    assert trace == a_document()["threads"][0]["traces"][0] | {"toolCalls": [{"name": "track", "arguments": {}}]}
    assert from_ballerina(document, None).threads[0].turns[0].tool_calls == [Call(name="track")]

    trace["toolCalls"][0]["arguments"] = {"id": 8}
    assert from_ballerina(document, None).threads[0].turns[0].tool_calls == [Call(name="track", arguments={"id": 8})]


@pytest.mark.parametrize(
    ("spoil", "complaint"),
    [
        (lambda threads: threads.append(threads[0]), r"threads\[1\].id: An earlier thread"),
        (lambda threads: threads[0].update(setup="ls"), "belong in the suite file"),
        (lambda threads: threads[0].update(tracegade={}), "Did you mean 'tracegrade'"),
        (lambda threads: threads[0]["traces"][1].update(toolcalls=[]), "Did you mean 'toolCalls'"),
        (lambda threads: threads[0]["traces"][0]["output"].update(text=""), r"traces\[0\].output.text: There is no"),
        (lambda threads: threads[0]["traces"][1].pop("userMessage"), r"traces\[1\].userMessage"),
    ],
)
def test_a_faulty_file_is_refused(spoil, complaint):
    spoil((document := a_document())["threads"])
    with pytest.raises(Invalid, match=complaint):
        from_ballerina(document, None)
