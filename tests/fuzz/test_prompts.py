"""The placeholder parser on paths that nearly make sense, and the verdict parser on replies that nearly do."""

import json
from random import Random
from typing import get_args, get_origin

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.fuzz.damage import ODD_TEXTS, damaged_json
from tests.fuzz.effort import fuzzed
from tests.support.spans import a_run
from tracegrade.evaluators.judge.placeholder import TemplateError
from tracegrade.evaluators.judge.template import Prompt, parse_template
from tracegrade.evaluators.judge.verdict import UnreadableReply, read_verdict
from tracegrade.evaluators.targets import targets
from tracegrade.evaluators.views.members import members, present
from tracegrade.evaluators.views.scope import ROOTS
from tracegrade.evaluators.views.spans import Lacking

TRACE = a_run(["sumTool", "subtractTool"], ["sumTool"], attributes={"gen_ai.conversation.id": "chat"}).read()
LITERALS = [
    "0",
    "-1",
    "9" * 30,
    "1.5",
    "1j",
    "True",
    "None",
    "...",
    "''",
    "'a'",
    "b'a'",
    r"'\ud800'",
    "*x",
    "0:1",
    "-True",
]
STRAYS = [".", "()", "[", "!r", ":>9", " if 1 else 2", ".__class__", "\0", "\ud800", "\n", " # x", "(" * 90, "-" * 150]
REPLY_PIECES = [
    *("PASS", "fail", "Score", "verdict", "Result", "cannot tell", "null", "is", ": ", "=", " ", "\n", ".", ",", "**"),
    *(
        "0",
        "1",
        "0.5",
        "-",
        "e9",
        "%",
        "/",
        " out of ",
        "9" * 30,
        "٣",
        "\u017f",
        "İ",
        "{",
        "}",
        '"score"',
        '"',
        "[",
        "```json",
    ),
    *("<think>", "</think>", "<data-0>", "</data-0>", "\\ud800"),
]

randoms = st.integers().map(Random)


def a_path(level, random):
    """It follows the views' own members, so most paths are accepted and reach the trace."""
    path, kind = random.choice(list(ROOTS[level].items()))
    for _ in range(random.randint(0, 5)):
        if known := members(kind):
            name, member = random.choice(list(known.items()))
            path, kind = f"{path}.{name}", present(member.type)
            if member.parameters is not None:
                given = [name for name in member.parameters if random.random() < 0.5]
                path += f"({', '.join(f'{name}={random.choice(LITERALS)}' for name in given)})"
        elif get_origin(kind) is list:
            path, kind = f"{path}[{random.choice(LITERALS[:3])}]", get_args(kind)[0]
        elif random.random() < 0.2:
            path += f"[{random.choice(LITERALS)}]"
        if random.random() < 0.05:
            path += random.choice(STRAYS)
    return path


@fuzzed(300)
@given(st.sampled_from(list(ROOTS)), randoms)
def test_a_placeholder_is_refused_at_save_or_renders(level, random):
    try:
        draft = parse_template(f"Judge {{{a_path(level, random)}}}.", level).fill(targets(TRACE, level)[0], {})
    except TemplateError as refusal:
        assert str(refusal)
    except Lacking as lacking:
        assert lacking.skip.reason
    else:
        assert draft.prompt(2000).text.encode().startswith(b"Judge ")


def check_reply(reply, said="", cut_off=False):
    try:
        verdict = read_verdict(reply, Prompt("", "data-0", said), cut_off=cut_off)
    except UnreadableReply as refusal:
        assert str(refusal).encode()
    else:
        assert verdict.score is None or 0 <= verdict.score <= 1
        assert verdict.explanation.encode()


replies = st.lists(st.sampled_from(REPLY_PIECES), max_size=12).map("".join)


@fuzzed(200)
@given(replies, replies, st.booleans(), randoms)
def test_a_reply_near_a_verdict_is_in_range_or_unreadable(reply, said, cut_off, random):
    check_reply(reply, said, cut_off)
    check_reply(reply + json.dumps(damaged_json({"explanation": said, "score": reply}, random)), said, cut_off)


@pytest.mark.parametrize(
    "piece", ["{", '{"a":', '{"score":1}', "Score: 1. ", "* ", "<data-0>", "9", ".0", ODD_TEXTS[2]]
)
def test_the_longest_reply_of_one_piece_ends(piece):
    check_reply(piece * (200_000 // len(piece)), piece * (20_000 // len(piece)))
