import asyncio

import pytest

from tests.support.spans import a_run
from tracegrade.evaluators.judge.client import Completion
from tracegrade.evaluators.judge.judge import Judge
from tracegrade.evaluators.judge.spec import JudgeParams, JudgeSpec
from tracegrade.evaluators.outcomes import Exchange, Failure, Usage
from tracegrade.evaluators.targets import targets

PAID = Usage(100, 10, 0.25)
GOOD = Completion('{"explanation": "Fine.", "score": 0.9}', PAID)
TOO_LONG = Failure("judge_context_exceeded", "Too long.")


class Script:
    """Gives its replies in order, and then the last for ever."""

    context_tokens = None

    def __init__(self, *replies):
        self.replies = replies
        self.requests = []

    async def complete(self, request):
        self.requests.append(request)
        return self.replies[min(len(self.requests), len(self.replies)) - 1]


@pytest.fixture(autouse=True)
def waits(monkeypatch):
    asked = []

    async def note(seconds):
        asked.append(seconds)

    monkeypatch.setattr(asyncio, "sleep", note)
    return asked


def run(script, answer="It is 5.", **params):
    judge = Judge(JudgeSpec(prompt="{trace.output}"), JudgeParams(**params))
    return asyncio.run(judge.run(targets(a_run(answer=answer).read(), "trace")[0], script))


def test_each_try_after_an_unreadable_reply_says_something_new_and_all_are_paid_for():
    script = Script(Completion("Hmm.", PAID), Completion("Well", PAID, hit_output_limit=True), GOOD)
    outcome = run(script)
    first, second, third = (request.prompt for request in script.requests)
    assert second.startswith(first) and "no score that could be read" in second and "ran out of room" in third
    assert (outcome.score, outcome.exchange) == (0.9, Exchange(third, GOOD.text, Usage(300, 30, 0.75)))


def test_what_was_paid_is_kept_when_the_last_try_fails():
    script = Script(Completion("Hmm.", PAID), Failure("judge_unreachable", "Down."))
    outcome = run(script)
    assert (outcome.reason, outcome.exchange.usage, len(script.requests)) == ("judge_unreachable", PAID, 3)


def test_a_filtered_reply_is_neither_believed_nor_tried_again_nor_remembered():
    script = Script(filtered := Completion("PASS", PAID, filtered=True))
    outcome = run(script)
    (request,) = script.requests
    assert (outcome.reason, outcome.exchange.usage) == ("judge_content_filtered", PAID)
    assert request.has_verdict(GOOD) and not request.has_verdict(filtered)


@pytest.mark.parametrize(("seconds", "status", "waited"), [(20, "scored", [20]), (31, "error", [])])
def test_a_short_retry_after_is_waited_for_and_a_long_one_is_left_for_later(waits, seconds, status, waited):
    outcome = run(Script(Failure("judge_unreachable", "Busy.", retry_after=seconds), GOOD))
    assert (outcome.status, waits) == (status, waited)


def test_a_prompt_that_is_too_long_is_halved_without_using_up_retries():
    script = Script(TOO_LONG, TOO_LONG, GOOD)
    outcome = run(script, "word " * 8000, max_retries=0)
    first, second, third = (request.prompt.count("word") for request in script.requests)
    assert 0.4 < second / first <= 0.5 and 0.4 < third / second <= 0.5
    assert (outcome.score, outcome.exchange.prompt) == (0.9, script.requests[-1].prompt)


@pytest.mark.parametrize(("answer", "requests"), [("Short.", 1), ("word " * 12_000, 7)], ids=["short", "long"])
def test_halving_ends(answer, requests):
    script = Script(TOO_LONG)
    assert (run(script, answer).explanation, len(script.requests)) == ("Too long.", requests)
