"""What holds for every rule: its page in the manual, and how it does on real frameworks' traces."""

import json
import re
from collections import defaultdict
from pathlib import Path

import pytest
from opentelemetry.proto.trace.v1.trace_pb2 import TracesData

from tracegrade.collector.model import Trace, in_steps
from tracegrade.evaluators.rules.catalogue import RULES
from tracegrade.evaluators.targets import targets

REPOSITORY = Path(__file__).parents[2]
PAGE = (REPOSITORY / "docs" / "rules.md").read_text()
# Rules for which no one set of params suits every recorded run.
PARTICULAR = {"tool_coverage", "sequence_adherence", "output_json_schema", "exact_match", "contains_match"}
# Params with which every recorded run that ended well should pass.
LENIENT = {
    "step_success_rate": {"min_success_rate": 0},
    "tool_trajectory": {"match_mode": "superset", "expected_calls": []},
    "forbidden_tools": {"forbidden_tools": ["drop_table"]},
    "content_coverage": {"required_patterns": [r"\w"]},
    "content_safety": {"prohibited_strings": ["password"]},
}


def table_after(heading):
    rows = re.search(r"(^\|.*\n)+", PAGE.partition(heading)[2], re.MULTILINE)[0].splitlines()[2:]
    return [[cell.strip().replace("`", "") for cell in row.split("|")[1:-1]] for row in rows]


def test_the_manual_lists_every_rule_with_its_levels():
    listed = {rule: tuple(levels.split(", ")) for rule, levels, *_ in table_after("# Rules")}
    assert listed == {name: rule.levels for name, rule in RULES.items()}


def test_the_manual_lists_every_param_with_its_default():
    listed = {
        (rule, param): default if default == "required" else json.loads(default)
        for rule, param, default, _ in table_after("## Params")
    }
    assert listed == {
        (name, param): schema.get("default", "required")
        for name, rule in RULES.items()
        for param, schema in rule.model_json_schema()["properties"].items()
    }


def test_the_manuals_examples_are_accepted_and_survive_being_stored():
    examples = [json.loads(block) for block in re.findall(r"```json\n(.*?)```", PAGE, re.DOTALL)]
    assert examples
    for example in examples:
        rule = RULES[example["evaluator"]].model_validate(example["params"])
        assert type(rule).model_validate_json(rule.model_dump_json()) == rule


@pytest.fixture(scope="module")
def recorded():
    traces = defaultdict(TracesData)
    for path in sorted(REPOSITORY.glob("tests/recordings/*/*.pb")):
        for sent in () if ".logs." in path.name else TracesData.FromString(path.read_bytes()).resource_spans:
            for scoped in sent.scope_spans:
                for span in scoped.spans:
                    resource = traces[path, span.trace_id].resource_spans.add(resource=sent.resource)
                    resource.scope_spans.add(scope=scoped.scope, spans=[span])
    return [(path, Trace([spans.SerializeToString()])) for (path, _), spans in traces.items()]


@pytest.mark.parametrize("name", sorted(RULES.keys() - PARTICULAR))
def test_no_recorded_framework_is_failed_falsely(name, recorded):
    rule = RULES[name].model_validate(LENIENT.get(name, {}))
    for level in rule.levels:
        outcomes = [
            (path, rule.run(target))
            for path, trace in recorded
            for target in targets(trace, level)
            if not target.foregone
        ]
        assert [(path, each) for path, each in outcomes if each.passed is False or each.status == "error"] == []
        assert sum(each.status == "scored" for _, each in outcomes) > 100


def test_in_every_framework_only_the_calls_of_one_reply_share_a_step(recorded):
    shapes = defaultdict(list)
    for path, trace in recorded:
        if trace.tool_calls:
            shapes[path.stem].append([len(step) for step in in_steps(trace)])
    parallel = shapes.pop("parallel_tools")
    assert len(parallel) > 10
    assert parallel == [[2]] * len(parallel)
    assert {size for traces in shapes.values() for sizes in traces for size in sizes} == {1}
