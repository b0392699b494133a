import html
import re

from tests.dashboard.releases import HOSTILE, a_release
from tests.support.spans import EPOCH, SECOND
from tracegrade.store.times import to_rfc3339


def test_a_dropped_tool_comes_first_with_examples_from_both_sides(rig):
    assert "There is nothing to compare yet" in rig.http.get("/compare").text
    before = a_release(rig, "1", [HOSTILE], EPOCH)
    rig.wait()
    assert "There are not two versions" in rig.http.get("/compare").text
    after = a_release(rig, HOSTILE, [], EPOCH + 120 * SECOND)
    rig.wait()

    by_time = {"service": "a/b", "candidate_since": to_rfc3339(EPOCH + 60 * SECOND)[:16]}
    for query in ({"service": "a/b"}, by_time):
        text = rig.http.get("/compare", params=query).text
        first = re.search(r'<details class="signal" open>.*?</details>', text, re.DOTALL)[0]
        examples = set(re.findall(r"/traces/(\w+)", first))
        assert f"Use of {html.escape(HOSTILE)}" in first
        assert ">worse<" in first
        assert examples & before
        assert examples & after
        assert HOSTILE not in text

    refused = rig.http.get("/compare?service=a/b&baseline=1&candidate=1")
    assert (refused.status_code, "<form" in refused.text) == (422, True)
    assert "It is the same as the baseline." in refused.text
