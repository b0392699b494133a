"""Every recorded framework reads as its script says it ran."""

import json
from pathlib import Path

import pytest

from tests.collector.test_pauses import turns
from tests.support.rig import Rig
from tracegrade.collector.model import Trace

RECORDINGS = Path(__file__).parents[1] / "recordings"
EXPORTS = sorted(
    path for pattern in ("*.pb", "*.otlp.json") for path in RECORDINGS.rglob(pattern) if ".logs." not in path.name
)


@pytest.fixture(scope="module")
def rigs(tmp_path_factory, runner):
    """A store for each encoding, since both hold the same spans."""
    made = {suffix: Rig(tmp_path_factory.mktemp("data") / "test.db", runner) for suffix in (".pb", ".json")}
    yield made
    for rig in made.values():
        rig.close()


def facts(trace, order_is_fixed):
    calls = [
        {key: call[key] for key in ("name", "arguments", "error")}
        for call in trace["tool_calls"]
        if not call.get("internal")
    ]
    return {
        **{key: trace[key] for key in ("session_id", "input_tokens", "output_tokens", "error")},
        **{key: trace[key] and trace[key].strip() for key in ("input", "output")},
        "tool_calls": calls if order_is_fixed else sorted(calls, key=lambda call: json.dumps(call, sort_keys=True)),
    }


def optional_facts(trace):
    """What only some scripts state."""
    spoken = (message for message in trace["history"] or () if message["role"] != "tool")
    return {
        "content": trace["content"],
        "history": [message["content"] for message in spoken if message["content"]],
        "tool_results": [str(call["result"]) for call in trace["tool_calls"] if not call["internal"]],
        "retrievals": [
            {"query": search["query"], "documents": [document["content"] for document in search["documents"]]}
            for search in trace["retrievals"]
        ],
    }


@pytest.mark.parametrize("path", EXPORTS, ids=lambda path: f"{path.parent.name}/{path.name}")
def test_a_recording_reads_as_expected(path, rigs):
    rig, scenario = rigs[path.suffix], path.name.partition(".")[0]
    content_type = "application/json" if path.suffix == ".json" else "application/x-protobuf"
    rig.http.post("/v1/traces", content=path.read_bytes(), headers={"content-type": content_type}).raise_for_status()
    if (logs := path.with_name(f"{scenario}.logs.pb")).exists():
        rig.send(logs.read_bytes(), "logs")

    for script in json.loads(path.with_name(f"{scenario}.expected.json").read_text())["traces"]:
        trace = rig.get(f"/traces/{script['trace_id']}")
        read = facts(trace, script["tool_order_fixed"])
        read |= {"llm_calls": len(trace["llm_calls"]), "agents": {agent["name"] for agent in trace["agents"]}}
        expected = facts(script, script["tool_order_fixed"])
        expected |= {"llm_calls": script["llm_calls"], "agents": set(script["agents"])}
        read["awaiting_input"] = trace["awaiting_input"]
        expected["awaiting_input"] = script.get("awaiting_input", False)
        for field, value in optional_facts(trace).items():
            if field in script:
                read[field], expected[field] = value, script[field]
        for field in script["unrecoverable"]:
            del read[field], expected[field]
        assert read == expected
        assert {call["name"] for call in trace["tool_calls"] if call["internal"]} <= set(script["internal_tools"])
        assert trace["complete"]


def test_a_mastra_sub_agent_has_its_own_question_and_tools():
    trace = Trace([(RECORDINGS / "mastra/multi_agent.pb").read_bytes()])
    assert [(run.input, run.output, run.llm_calls[0].offered_tools[0].name) for run in trace.agents] == [
        ("Please add 60 and 21.", "60 plus 21 is 81.", "agent-adder"),
        ("Add 60 and 21.", "It is 81.", "sumTool"),
    ]


def test_a_mastra_prompt_has_the_tool_calls_and_results_of_earlier_turns():
    _, second = turns(RECORDINGS / "mastra/second_turn.pb")
    for call in second.llm_calls:
        asked, told = call.conversation[2:4]
        assert (asked.tool_calls[0].arguments, told.content) == ({"a": 7, "b": 8}, "15")


def test_mlflow_tags_and_langsmith_metadata_are_the_applications_own_attributes():
    tagged, with_metadata = (
        Trace([(RECORDINGS / folder / "tool_error.pb").read_bytes()]) for folder in ("mlflow-sdk", "langsmith-sdk")
    )
    assert tagged.attributes == {"tenant": "acme"}
    assert with_metadata.attributes == {"session_id": with_metadata.session_id}
