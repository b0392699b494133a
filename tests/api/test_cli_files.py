import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tracegrade.api.cli.configuration_file import SECRET_FIELDS, configuration_text, read_configuration
from tracegrade.api.cli.failure import CommandError
from tracegrade.monitors.provider import Credentials

FILTER = "monitors:\n- name: m\n  filter:\n    "
SECRET = "providers:\n- name: p\n  "
BOMB = "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 9}]\n" for n in range(30))


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    path = tmp_path_factory.mktemp("files") / "f.yaml"

    def read(text, encoding="utf-8"):
        path.write_bytes(text.encode(encoding))
        return read_configuration(path).data

    return read


@pytest.mark.parametrize("written", ["1.10", "no", "012", "12:30", "2027-01-31", "1e3", "42", "True"])
def test_a_filter_is_the_text_as_written(read, written):
    assert read(f"{FILTER}version: {written}")["monitors"][0]["filter"] == {"version": written}


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_from_windows(read, encoding):
    assert read("evaluators:\r\n- prompt: |\r\n    é\r\n    b\r\n", encoding) == {"evaluators": [{"prompt": "é\nb\n"}]}


def test_a_merge_gives_way_to_the_mappings_own_keys(read):
    text = "x-base: &base {type: past, name: a}\nmonitors:\n- {name: b, <<: *base}"
    assert read(text) == {"monitors": [{"type": "past", "name": "b"}]}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (
            f"{FILTER}attributes: {{release: 1.10}}",
            ":4: monitors[0].filter.attributes.release: YAML reads this as 1.1.",
        ),
        (f"{FILTER}service:", ":4: monitors[0].filter.service: This has no value"),
        (f"{FILTER}service: ${{HOME}}", "only in a provider's secrets"),
        (f"{FILTER}tool: a\n    tool: b", ":5: This key is already on line 4"),
        ("evaluators:\n- prompt: {trace.input}", ":2: Braces make a mapping"),
        ("evaluators:\n- prompt: {trace.input} is right?", "needs quotes"),
        (f"{SECRET}api_key: ${{NOT_SET_ANYWHERE}}", "NOT_SET_ANYWHERE is not set"),
        (f"{SECRET}api_key: ${{KEY:-hunter2}}", "Write a variable as"),
        (f'{SECRET}api_key: "hunter2', "not YAML"),
        (f"{SECRET}api_key: *hunter2", "undefined alias"),
        (f"{SECRET}api_key: !hunter2", "Tags are not read"),
        (f"{SECRET}headers: {{X-Key:hunter2}}", "Braces"),
        ("monitors: []\n---\nproviders: []", ":2: A second document"),
        ("", "Give one or more"),
        ("a: &a [*a, *a]", "refers to itself"),
        ("a: &a {<<: *a}", "refers to itself"),
        pytest.param(BOMB, "Aliases repeat", id="bomb"),
        pytest.param("[" * 100 + "]" * 100, "nested more than", id="deep"),
    ],
)
def test_a_refusal_names_the_cause_and_no_secret(read, text, cause):
    with pytest.raises(CommandError) as refusal:
        read(text)
    assert cause in str(refusal.value)
    assert "hunter2" not in str(refusal.value)


def test_variables_are_filled_into_secrets_only(read, monkeypatch):
    monkeypatch.setenv("TOKEN", "t0")
    data = read(f"{SECRET}api_key: 123\n  headers:\n    A: Bearer ${{TOKEN}}\nevaluators:\n- prompt: ${{TOKEN}}")
    assert data["providers"] == [{"name": "p", "api_key": "123", "headers": {"A": "Bearer t0"}}]
    assert data["evaluators"] == [{"prompt": "${TOKEN}"}]


def test_the_client_knows_every_secret_field():
    assert set(SECRET_FIELDS) == set(Credentials.model_fields)


PIECES = st.sampled_from([*"\n\n \t$#:'\"é\x85\u2028\x1b", "${A}", "1e3", "1.10", "no", "null", "...", "---", "<<"])
TEXT = st.lists(PIECES, max_size=6).map("".join) | st.text(max_size=8)
SCALARS = TEXT | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False)


@given(TEXT, st.dictionaries(TEXT, SCALARS, max_size=3))
def test_whatever_is_exported_reads_back_the_same(read, text, values):
    sections = {
        "providers": [],
        "evaluators": [{"name": "a", "prompt": text}, {"name": "b", "source": text}],
        "monitors": [{"name": "m", "filter": {"q": text, "attributes": values}, "evaluators": [{"params": values}]}],
    }
    exported = configuration_text(sections | {"left_out": {"secrets": {}, "paused": ["m"]}})
    assert json.dumps(read(exported)) == json.dumps(sections)
