import csv
import io
import json
import re
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tracegrade.store.errors import Invalid
from tracegrade.suites.evalsets.files import EvalsetFileError, evalset_bytes, read_evalset, read_upload
from tracegrade.suites.evalsets.model import Call, Evalset, Thread, Turn
from tracegrade.suites.evalsets.typed import turn_from

MANUAL = (Path(__file__).parents[2] / "docs" / "evalsets.md").read_text()
SUM = Call(name="sumTool", arguments={"a": 19, "b": 23})
A, B = Call(name="a"), Call(name="b")


@pytest.fixture
def read(tmp_path):
    def read(name, text, encoding="utf-8"):
        (tmp_path / name).write_bytes(text.encode(encoding))
        return read_evalset(tmp_path / name)

    return read


@pytest.mark.parametrize("format", ["yaml", "csv"])
def test_the_manuals_examples_mean_what_it_says(read, format):
    first, second, third = read(f"a.{format}", re.search(f"```{format}\n(.*?)```", MANUAL, re.DOTALL)[1]).threads
    assert (first.turns, first.tags) == (
        [Turn(message="What is 19 + 23?", answer="42", tool_calls=[SUM])],
        ["regression"],
    )
    assert second.turns == [Turn(message="Hello", tool_calls=[])]
    assert (third.id, len(third.turns)) == ("follow-up", 2)


def test_ids_survive_new_cases_and_corrected_answers(read):
    (before,) = read("a.yaml", "- {question: Hi, answer: 1}").threads
    evalset = read("my cases.yaml", "- Other\n- {question: Hi, answer: 1.10}\n- Hi")
    assert [thread.id for thread in evalset.threads[1:]] == [before.id, f"{before.id}-2"]
    assert (evalset.name, evalset.threads[1].turns[0].answer) == ("my-cases", "1.10")


def test_a_number_is_text_except_in_a_limit_or_an_argument(tmp_path):
    (path := tmp_path / "cases.yaml").write_text("- {message: 7, max_tokens: 5, calls: [{name: a, args: {answer: 1}}]}")
    (thread,) = read_evalset(path).threads
    assert thread.turns == [Turn(message="7", max_tokens=5, tool_calls=[Call(name="a", arguments={"answer": 1})])]


@pytest.mark.parametrize(
    ("text", "calls"),
    [
        ("", None),
        ("None", []),
        ("[]", []),
        ("a; b", [A, B]),
        ("a -> b", [A, B]),
        ("[a, b]", [A, B]),
        ("[a, b], a", [[A, B], A]),
        ("get-time()", [Call(name="get-time", arguments={})]),
        (
            "a(q='x, (y', n=[-1, null], ok=True)",
            [Call(name="a", arguments={"q": "x, (y", "n": [-1, None], "ok": True})],
        ),
        ('a(from="LHR", to="x=1")', [Call(name="a", arguments={"from": "LHR", "to": "x=1"})]),
        ('sumTool({"a": 19, "b": 23})', [SUM]),
        ('{"name": "sumTool", "arguments": {"a": 19, "b": 23}}', [SUM]),
    ],
)
def test_calls_can_be_written_on_one_line(text, calls):
    assert turn_from({"message": "Hi", "calls": text}, "").tool_calls == calls


@pytest.mark.parametrize(
    "text", ["a(1)", "a(x=1, x=2)", "a(x=Paris)", "a(x=len('y'))", "a(x=1", "a b", "n/a", "-", "5"]
)
def test_unclear_calls_are_refused(text):
    with pytest.raises(Invalid, match="calls"):
        turn_from({"message": "Hi", "calls": text}, "")


@given(st.text("ab()[]{},;=\"'\\:1 \n*-", max_size=20))
def test_any_line_of_calls_is_read_or_refused(text):
    try:
        turn = turn_from({"message": "Hi", "calls": text}, "")
    except Invalid as invalid:
        assert invalid.field.startswith("calls")
    else:
        assert Turn.model_validate_json(turn.model_dump_json()) == turn


@pytest.mark.parametrize(
    ("name", "text", "complaint"),
    [
        ("a.yaml", "- message: Hi\n  anwser: 1", r"2: .*Did you mean 'answer'"),
        ("a.yaml", "- message: Hi\n  verify: ls", r"2: .*belong in the suite file"),
        ("a.yaml", "threads: []\nsetup: ls", r"2: .*belong in the suite file"),
        ("a.yaml", "- {id: a, message: Hi}\n- {id: a, message: Ho}", r"2: .*earlier thread has the id"),
        ("a.yaml", "- turns: [Hi]\n  answer: Ho", r"2: .*into one of the `turns`"),
        ("a.yaml", "- message: Hi\n  calls: [a(x=1, y=2)]", r"2: .*put it in quotes"),
        ("a.yaml", "- {question: Hi, input: Ho}", r"1: .*Two fields"),
        ("a.json", '{"threads": [\n"Hi",\n{"message": "Ho",\n"max_tokens": 0}]}', r"4: threads\[1\].max_tokens"),
        ("a.json", '{"threads":\n[,]}', r"2: This is not JSON"),
        ("a.json", '[{"message": "\\ud800"}]', r"1: .*surrogate"),
        ("a.json", '[{"message": "a", "message": "b"}]', r"1: .*twice"),
        ("a.json", "[" * 100_000, r"1: .*nested too deeply"),
        ("a.csv", "question,expeted\nHi,Ho", r"1: .*Did you mean 'expected'"),
        ("a.csv", "question,teardown\nHi,ls", r"1: .*belong in the suite file"),
        ("a.csv", 'question,answer\n"Hi\nthere",Ho\nHi, you,Ho', r"4: A cell is under no heading"),
        ("a.csv", 'question,answer\n"Hi,Ho\nHa,He', r"2: This is not CSV"),
        ("a.csv", "question,answer\n,Ho", r"2: message: This field is required"),
        ("a.csv", "id,question\n1,Hi\n1,Ho", r"3: An earlier row has the id"),
        ("a.csv", "Hi,Ho", r"1: No column is headed"),
        ("a.txt", "Hi", r" The name of an evalset's file ends in"),
    ],
    ids=lambda value: value[:30],
)
def test_a_fault_is_named_with_its_file_and_line(read, tmp_path, name, text, complaint):
    with pytest.raises(EvalsetFileError, match=f"^{re.escape(str(tmp_path / name))}:{complaint}"):
        read(name, text)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_sheet_is_read_as_people_save_it(read, encoding):
    text = "My cases\r\n\r\nSession;Turn;Input;Expected Answer;Notes\r\nt;2;Später, ja?;;x\r\n;;;;\r\nt;1;Hi;007;\r\n"
    turns = [Turn(message="Hi", answer="007"), Turn(message="Später, ja?")]
    assert read("a.csv", text, encoding).threads == [Thread(id="t", turns=turns)]


def test_a_thread_has_the_tags_of_all_its_rows(read):
    assert read("a.csv", "thread,input,tags\nt,Hi,a; b\nt,Ho,b;c").threads[0].tags == ["a", "b", "c"]


def test_no_exported_cell_is_a_formula():
    texts = ["=1+1", "+1", "-1", "@SUM(A1)", "'=1", "'quoted'"]
    evalset = Evalset(
        name="evalset", threads=[Thread(id=text, turns=[Turn(message=text, answer=text)]) for text in texts]
    )
    content = evalset_bytes(evalset, "csv")
    assert {cell[0] for row in list(csv.reader(io.StringIO(content.decode())))[1:] for cell in row if cell} == {"'"}
    assert read_upload(content, "csv") == evalset


words = st.sampled_from(["none", "42", "null", "a b", "a", "=x", "[x", "a,b"]) | st.text(min_size=1, max_size=6)
words = words.filter(lambda text: text == text.strip())
values = st.recursive(st.none() | st.booleans() | st.integers() | st.floats(-9, 9) | words, st.lists, max_leaves=3)
calls = st.builds(Call, name=words, arguments=st.none() | words | st.dictionaries(words, values, max_size=2))
turns = st.builds(
    Turn,
    message=words,
    answer=st.none() | words,
    tool_calls=st.none() | st.lists(calls | st.lists(calls, min_size=1, max_size=2), max_size=2),
    prohibited=st.lists(words, max_size=1),
    max_tokens=st.none() | st.integers(1, 9),
)
threads = st.builds(
    Thread,
    id=words,
    tags=st.lists(words, max_size=2, unique=True),
    reviewed=st.booleans(),
    evaluators=st.sampled_from([None, [{"evaluator": "exact_match", "params": {"case_sensitive": False}}]]),
    turns=st.lists(turns, min_size=1, max_size=2),
)


@given(threads)
def test_every_format_gives_back_what_was_written(thread):
    for format in ("json", "yaml", "csv", "ballerina"):
        (again,) = read_upload(evalset_bytes(Evalset(name="a", threads=[thread]), format), format).threads
        assert json.loads(again.model_dump_json(exclude={"turns": {"__all__": {"ballerina"}}})) == json.loads(
            thread.model_dump_json(exclude={"turns": {"__all__": {"ballerina"}}})
        ), format
