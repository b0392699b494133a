import html
import re

from tests.dashboard.releases import HOSTILE, a_release
from tests.monitors.test_alerts import RULE, send_runs
from tests.monitors.test_costs import settle_together
from tests.support.spans import EPOCH, SECOND, a_run
from tracegrade.monitors.alerts.alert import Alarm, fire


def listed(rig, query=""):
    return [int(each) for each in re.findall(r'href="/alerts/(\d+)"', rig.http.get(f"/alerts?{query}").text)]


def test_a_threshold_alert_shows_its_trend_and_outlives_its_monitor(rig):
    assert "Nothing is firing" in rig.http.get("/alerts").text
    rig.monitor(alerts=[RULE])
    failed = send_runs(rig, good=2, bad=3)[0]
    (alert_id,) = listed(rig)
    text = rig.http.get(f"/alerts/{alert_id}").text
    assert all(part in text for part in ("Target: 80%", "40% in 5 scores", f"/traces/{failed.id}"))
    rig.api.delete("/monitors/health")
    rig.wait(60)
    assert "The scores of that time are no longer stored." in rig.http.get(f"/alerts/{alert_id}").text


def test_firing_alerts_come_first_and_stay_text(sqlite_rig):
    rig = sqlite_rig
    rig.monitor(alerts=[RULE])
    trace = a_run([HOSTILE], question=HOSTILE, answer=HOSTILE)
    settle_together(rig, [trace])
    alarm = Alarm(service=HOSTILE, subject=HOSTILE, message=HOSTILE, trace_ids=[trace.id, "ab" * 16])
    send_runs(rig, bad=5)
    with rig.database.write() as connection:
        fire(connection, "service_quiet", "gone", alarm, rig.now)
    rig.wait(60)
    firing, resolved = listed(rig)
    assert firing < resolved
    assert (listed(rig, "state=resolved"), listed(rig, "kind=threshold")) == ([resolved], [firing])
    for address in ("/alerts", f"/alerts/{resolved}"):
        text = rig.http.get(address).text
        assert html.escape(HOSTILE) in text
        assert HOSTILE not in text
    assert "Trace abababab is no longer stored." in text


def test_a_drift_alert_shows_both_sides_and_what_the_prompt_gained(sqlite_rig):
    rig = sqlite_rig
    before = a_release(rig, "1", [HOSTILE], EPOCH)
    rig.wait(60)
    after = a_release(rig, HOSTILE, [], EPOCH + 60 * SECOND)
    rig.wait(60)
    rig.wait(60)
    (alert_id,) = listed(rig, "kind=drift")
    text = rig.http.get(f"/alerts/{alert_id}").text
    earlier, later = (set(re.findall(r"/traces/(\w+)", part)) for part in text.split("Traces from after"))
    assert set() < earlier <= before
    assert set() < later <= after
    assert f"You are tutor <mark>{html.escape(HOSTILE)}</mark>" in text
    assert HOSTILE not in text
