import json

import jsonschema_rs
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import ValidationError

from tests.support.spans import TraceBuilder, a_run
from tracegrade.evaluators.outcomes import Score
from tracegrade.evaluators.rules.schemas import compiled
from tracegrade.evaluators.rules.structured import OutputJsonSchema, ToolArgumentsValid
from tracegrade.evaluators.targets import targets

SUM = {"type": "object", "properties": {"a": {"type": "integer"}}, "required": ["a"], "additionalProperties": False}
TREE = {"type": "object", "properties": {"children": {"type": "array", "items": {"$ref": "#"}}}}


def outcome(rule, trace, level="trace"):
    (target,) = targets(trace.read(), level)
    return rule.run(target)


def ask(trace, *requests, schema=SUM, limit=None, **fields):
    parts = [{"type": "tool_call", "id": "1", "name": name, "arguments": arguments} for name, arguments in requests]
    attributes = {
        "gen_ai.output.messages": json.dumps([{"role": "assistant", "parts": parts}]),
        "gen_ai.tool.definitions": schema and json.dumps([{"name": "sum", "parameters": schema}])[:limit],
    }
    trace.llm(trace.spans[0] if trace.spans else trace.agent(), "Well?", attributes=attributes, **fields)
    return trace


def checked(*requests, level="trace", **options):
    return outcome(ToolArgumentsValid(), ask(TraceBuilder(), *requests, **options), level)


def nested(depth, wrap, innermost):
    for _ in range(depth):
        innermost = wrap(innermost)
    return innermost


def chain(length, link):
    steps = {str(n): link({"$ref": f"#/$defs/{n + 1}"}) for n in range(length)}
    return {"$ref": "#/$defs/0", "$defs": steps | {str(length): {"type": "string"}}}


@pytest.mark.parametrize(
    ("answer", "explanation"),
    [
        ('{"a": 1}', "The answer is JSON that fits the schema."),
        ('{"a": "x"}', 'The answer does not fit the schema: at a, "x" is not of type "integer".'),
        ("{}", 'The answer does not fit the schema: "a" is a required property.'),
        ('{"a": NaN}', "The answer is not JSON"),
        ('```json\n{"a": 1}\n```', "The answer is not JSON"),
    ],
)
def test_the_answer_must_be_json_that_fits(answer, explanation):
    result = outcome(OutputJsonSchema(schema=SUM), a_run(answer=answer))
    assert result.explanation.startswith(explanation)
    assert result.score == result.passed == (answer == '{"a": 1}')


def test_the_schema_is_stored_under_its_own_name():
    assert OutputJsonSchema(schema=SUM).model_dump() == {"schema": SUM}


@pytest.mark.parametrize("level", ToolArgumentsValid.levels)
def test_the_score_is_the_share_of_valid_requests(level):
    result = checked(("sum", {"a": 1}), ("sum", {"a": "x"}), ("sum", '{"a": 1,}'), ("pay", {}), level=level)
    faults = 'sum (at a, "x" is not of type "integer"), sum (not a JSON object), pay (not offered)'
    assert result == Score(0.25, False, f"1 of 4 tool calls had valid arguments. Invalid: {faults}.")


def test_each_request_is_held_to_the_schema_of_its_own_call_and_not_to_the_tools_span():
    trace = ask(TraceBuilder(), ("sum", {"a": 1}))
    trace.tool("sum", trace.spans[0], {"a": 1, "injected_state": {}})
    ask(trace, ("sum", {"a": "x"}), schema={"properties": {"a": {"type": "string"}}})
    assert outcome(ToolArgumentsValid(), trace) == Score(1, True, "2 of 2 tool calls had valid arguments.")


def test_invalid_arguments_fail_though_the_model_then_became_unavailable():
    for arguments, passed in (({}, False), ({"a": 1}, None)):
        trace = ask(TraceBuilder(), ("sum", arguments))
        trace.llm(trace.spans[0], error="401")
        assert outcome(ToolArgumentsValid(), trace).passed is passed


def test_what_was_not_recorded_is_neither_valid_nor_invalid():
    unseen = [
        checked(("sum", {"a": 1}), schema=None),
        checked(("sum", {"a": 1}), limit=60),
        checked(("sum", {"a": 1}), ("sum", None)),
        checked(("pay", {}), dropped_attributes_count=3),
        outcome(ToolArgumentsValid(), a_run()),
    ]
    assert [each.reason for each in unseen] == ["content_not_captured"] * 5
    assert outcome(ToolArgumentsValid(), a_run([])).reason == "no_tool_calls"


def test_geminis_spellings_are_understood():
    properties = {
        "type": {"type": "STRING", "enum": ["A"], "nullable": True, "pattern": None},
        "floor": {"type": "INTEGER", "enum": ["1", "2"]},
        "tags": {"type": "ARRAY", "minItems": "1", "items": {"any_of": [{"type": "STRING"}]}},
    }
    schema = {"type": "OBJECT", "properties": properties, "required": None}
    assert checked(("sum", {"type": None, "floor": 2.0, "tags": ["a"]}), schema=schema).passed
    for wrong in ({"type": "B"}, {"floor": 3}, {"tags": []}, {"tags": [1]}):
        assert checked(("sum", wrong), schema=schema).passed is False


@pytest.mark.parametrize(
    ("schema", "cause"),
    [
        ({"type": "text"}, "at type"),
        ({"properties": 3, "allOf": "x"}, "is not of type"),
        ({"$ref": "other.json"}, "must point within"),
        ({"$ref": "#/$defs/gone"}, "leads nowhere"),
        ({"$ref": "#"}, "circle"),
        ({"$dynamicRef": "#node"}, "not supported"),
        ({"items": {"$id": "inner", "items": {"$ref": "#"}}}, "only at its top"),
        ({"pattern": "(?=a)"}, "lookaround"),
        ({"patternProperties": {r"(a)\1": {}}}, "backreference"),
        ({"allOf": [{"pattern": str(n)} for n in range(101)]}, "100 patterns"),
        ({"description": "a" * 100_000}, "100,000 characters"),
        (nested(100, lambda inner: {"not": inner}, {}), "64 levels"),
        (chain(40, lambda ref: {"anyOf": [ref, ref]}), "64 deep|2,000 subschemas"),
        (chain(20, lambda ref: {"allOf": [ref, ref]}), "2,000 subschemas"),
        (chain(20, lambda ref: {"allOf": [ref], "unevaluatedProperties": False}), "2,000 subschemas"),
    ],
)
def test_an_unusable_schema_is_refused_from_a_user_and_skipped_from_a_trace(schema, cause):
    with pytest.raises(ValidationError, match=cause):
        OutputJsonSchema(schema=schema)
    assert checked(("sum", {"a": 1}), schema=schema).reason == "schema_unusable"


def test_a_schema_reads_no_file(tmp_path):
    (path := tmp_path / "schema.json").write_text("{}")
    for keyword in ("$ref", "$schema"):
        assert checked(("sum", {}), schema={keyword: path.as_uri()}).reason == "schema_unusable"


def test_recursion_is_followed_unless_it_branches_at_every_level():
    deep = nested(40, lambda inner: {"children": [inner]}, {"children": 1})
    assert "is not of type" in checked(("sum", deep), schema=TREE).explanation
    assert checked(("sum", deep), schema={"anyOf": [TREE, TREE]}).reason == "schema_unusable"


def test_a_pattern_that_would_backtrack_for_ever_ends():
    schema = {"properties": {"a": {"pattern": "^(a+)+$"}}}
    assert checked(("sum", {"a": "a" * 10_000 + "!"}), schema=schema).passed is False


names = st.sampled_from(["a", "type", "$ref"])
schemas = st.recursive(
    st.sampled_from([True, False, {"type": "integer"}, {"minItems": 1}, {"required": ["a"]}, {"$ref": "#/$defs/a~1b"}]),
    lambda inner: st.fixed_dictionaries(
        {},
        optional={
            **dict.fromkeys(("not", "items", "additionalProperties", "unevaluatedProperties"), inner),
            **dict.fromkeys(("oneOf", "allOf"), st.lists(inner, min_size=1, max_size=2)),
            "properties": st.dictionaries(names, inner, max_size=2),
        },
    ),
    max_leaves=6,
)
values = st.recursive(
    st.none() | st.integers(0, 1),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(names, inner, max_size=2),
    max_leaves=4,
)


@given(schemas, values)
def test_the_guarded_copy_decides_as_the_schema_itself_does(inner, value):
    schema = {"allOf": [inner], "$defs": {"a/b": {"type": "array", "items": {"$ref": "#/$defs/a~1b"}}}}
    assert (compiled(schema).fault(value) is None) == jsonschema_rs.is_valid(schema, value, offline=True)


def test_work_that_the_validator_repeats_at_every_level_is_counted():
    schema = nested(60, lambda inner: {"unevaluatedItems": inner}, False)
    result = outcome(OutputJsonSchema(schema=schema), a_run(answer="[" * 70 + "]" * 70))
    assert result.reason == "schema_unusable"
