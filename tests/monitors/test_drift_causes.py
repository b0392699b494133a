from datetime import datetime

from hypothesis import given
from hypothesis import strategies as st

from tests.support.spans import TraceBuilder, said
from tracegrade.monitors.drift.causes import wording_of

FORMS = ["%Y-%m-%d", "%Y-%m-%dT%H:%M:%SZ", "%A, %B %d, %Y", "%a %d %b %Y %H:%M", "%d/%m/%Y %I:%M %p", "%B %Y", "%c"]
MOMENTS = st.datetimes(datetime(2000, 1, 1), datetime(2099, 1, 1))  # noqa: DTZ001


def wording(prompt):
    trace = TraceBuilder()
    trace.llm(trace.agent(), "Refund?", history=[said("system", prompt)])
    return wording_of(trace.read().llm_calls[0])


@given(st.sampled_from(FORMS), MOMENTS, MOMENTS)
def test_the_date_is_no_part_of_a_prompts_wording(form, one, other):
    assert wording(f"It is {one:{form}}. Be kind.") == wording(f"It is {other:{form}}. Be kind.")


def test_other_numbers_and_the_order_of_words_are():
    assert wording("Refund within 30 days.") != wording("Refund within 14 days.")
    assert wording("Always check, never guess.") != wording("Never check, always guess.")
