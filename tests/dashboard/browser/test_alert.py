import time

from playwright.sync_api import expect

from tests.dashboard.releases import a_release
from tests.support.receiver import Receiver, answer
from tests.support.server import eventually
from tests.support.spans import SECOND


def test_a_webhook_is_made_tested_edited_and_deleted(page, server):
    with Receiver(answer(200), answer(503)) as receiver:
        page.goto("/alerts")
        page.get_by_role("link", name="Webhooks").click()
        page.get_by_label("Name").fill("team")
        page.get_by_label("URL").fill(f"{receiver.url}/hunter_two")
        page.get_by_role("button", name="Add").click()
        secret = page.locator("#new-webhook pre").inner_text()
        assert secret.startswith("whsec_")

        page.get_by_role("link", name="Go on to test it").click()
        page.get_by_role("button", name="Send a test").click()
        expect(page.locator("tbody")).to_contain_text("delivered")
        page.get_by_text("Settings").click()
        page.get_by_label("Format").select_option("slack")
        page.get_by_role("button", name="Save").click()
        expect(page.locator("#toast")).to_have_text("Saved.")
        page.get_by_role("button", name="Send a test").click()
        expect(page.locator("tbody tr").first).to_contain_text("503")

    assert [request.path for request in receiver.requests] == ["/hunter_two"] * 2
    assert server.get("/webhooks/team")["format"] == "slack"
    for address in ("/alerts/webhooks", "/alerts/webhooks/team"):
        assert all(hidden not in server.http.get(address).text for hidden in (secret, "hunter_two"))
    page.get_by_role("button", name="Delete").click()
    expect(page.get_by_text("Nobody is told of alerts yet")).to_be_visible()


def test_a_drift_alert_leads_to_the_comparison_and_is_accepted(page, server):
    a_release(server, "1", ["sumTool"], time.time_ns() - 120 * SECOND)
    a_release(server, "2", [], time.time_ns() - 60 * SECOND)
    eventually(lambda: server.get("/alerts", kind="drift")["items"])
    page.goto("/alerts")
    page.get_by_role("link", name="sumTool").click()
    alert = page.url
    page.get_by_role("link", name="Compare every signal").click()
    expect(page.get_by_text("The candidate is worse")).to_be_visible()
    page.get_by_label("Baseline version").select_option("2")
    page.get_by_label("Candidate version").select_option("1")
    page.get_by_label("From, UTC").first.fill("2020-01-01T00:00")
    page.get_by_role("button", name="Compare").click()
    expect(page.locator("summary").first).to_contain_text("changed")

    page.goto(alert)
    page.get_by_role("button", name="Accept as the new normal").click()
    expect(page.locator(".notice")).to_contain_text("accepted as the new normal")
