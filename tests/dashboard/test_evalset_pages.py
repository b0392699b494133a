import html
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.spans import a_run
from tracegrade.suites.evalsets.model import Call
from tracegrade.suites.evalsets.typed import turn_from
from tracegrade.suites.evalsets.typed_calls import calls_text

HOSTILE = "</textarea><script>alert(1)</script>"

values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(-1e9, 1e9) | st.text(max_size=5),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.text(max_size=3), inner, max_size=2),
    max_leaves=4,
)
names = st.sampled_from(["sumTool", "from", "none", "a b", "[", "1", "ﬁ", "a.b"])
calls = st.builds(Call, name=names, arguments=values | st.dictionaries(names, values, max_size=2))


@settings(derandomize=True, max_examples=150, deadline=None)
@given(st.lists(calls | st.lists(calls, max_size=2), max_size=3))
def test_the_editors_text_reads_back_as_the_same_calls(steps):
    assert turn_from({"message": "", "tool_calls": calls_text(steps)}, "").tool_calls == steps


@pytest.mark.parametrize("text", ["none", 'search(q="tea", exact=true)\nbook', "[a, b()]\nc", "[[a, b]]"])
def test_plain_calls_are_written_in_the_short_form(text):
    assert calls_text(turn_from({"message": "", "tool_calls": text}, "").tool_calls) == text


def test_cases_are_paged_with_the_unreviewed_first_and_can_be_searched(rig):
    threads = [{"id": f"c{n}", "message": f'Say "{n}%"', "reviewed": n % 2 == 0} for n in range(5)]
    rig.create("/evalsets", name="cases", threads=threads)

    def shown(address):
        text = rig.http.get(address).text
        following = re.search(r'rel="next" href="(.*?)"', text)
        return re.findall(r"<h2>(c\d)</h2>", text) + (shown(html.unescape(following[1])) if following else [])

    assert shown("/evalsets/cases?limit=2") == ["c1", "c3", "c0", "c2", "c4"]
    assert shown("/evalsets/cases?reviewed=false") == ["c1", "c3"]
    assert shown('/evalsets/cases?q=SAY "4%25') == ["c4"]
    assert shown("/evalsets/cases?q=%00") == []
    assert [each["id"] for each in rig.get("/evalsets/cases/threads", reviewed=True)["items"]] == ["c0", "c2", "c4"]


def test_a_captured_case_links_to_its_trace_and_stays_text(sqlite_rig):
    rig = sqlite_rig
    assert "No evalsets yet" in rig.http.get("/evalsets").text
    rig.settle(a_run([HOSTILE], question=HOSTILE, answer=HOSTILE))
    trace_id = rig.get("/traces")["items"][0]["trace_id"]
    thread = rig.create("/evalsets/kept/capture", trace_id=trace_id)["thread"]
    assert "1 to review" in rig.http.get("/evalsets").text
    for address in ("/evalsets/kept", f"/evalsets/kept/case?id={thread['id']}"):
        text = rig.http.get(address).text
        assert f"/traces/{trace_id}" in text
        assert html.escape(HOSTILE) in text
        assert HOSTILE not in text
    for address in ("/evalsets/other", "/evalsets/other/case", "/evalsets/kept/case?id=other"):
        assert rig.http.get(address).status_code == 404


def test_an_id_that_a_browser_would_resolve_to_the_evalset_is_refused(sqlite_rig):
    refused = sqlite_rig.api.post("/evalsets", json={"name": "cases", "threads": [{"id": "..", "message": "Hi"}]})
    assert refused.json()["errors"][0]["field"] == "threads[0].id"


def test_a_file_of_an_unknown_kind_is_refused(sqlite_rig):
    refused = sqlite_rig.api.post("/evalsets/cases/import?file_name=cases.xlsx", content=b"PK")
    assert refused.json()["detail"].startswith("file_name: The name of an evalset's file ends in")
