import re

import pytest
from playwright.sync_api import expect

from tests.support.server import Server


@pytest.fixture
def server(tmp_path):
    """Its own, since a key closes it for good."""
    with Server(tmp_path) as server:
        yield server


def test_the_first_key_signs_in_and_out_and_a_read_key_gets_forms_to_read(page, server):
    server.create("/monitors", name="health", evaluators=["run_success"])
    page.goto("/keys")
    page.get_by_label("Name", exact=False).first.fill("tutor")
    page.get_by_role("button", name="Make a key").click()
    expect(page.locator("pre")).to_have_count(2)
    ingest, admin = page.locator("pre").all_inner_texts()

    page.get_by_role("link", name="I have kept it").click()
    page.get_by_label("Key").fill(ingest)
    page.keyboard.press("Enter")
    expect(page.get_by_role("alert")).to_contain_text("has the role ingest")
    page.get_by_label("Key").fill(admin)
    page.keyboard.press("Enter")

    row = page.get_by_role("row", name="tutor")
    row.get_by_role("button", name="Revoke").click()
    expect(row).to_contain_text("Revoked")
    assert page.evaluate("document.cookie") == ""

    page.get_by_role("button", name="Sign out").click()
    page.wait_for_url(re.compile("/sign-in$"))
    page.goto("/traces")
    expect(page.get_by_role("heading", name="Sign in")).to_be_visible()
    page.faults[:] = [fault for fault in page.faults if "403" not in fault]

    server.api.headers["authorization"] = f"Bearer {admin}"
    page.get_by_label("Key").fill(server.create("/keys", name="reader", role="read")["key"])
    page.keyboard.press("Enter")
    page.wait_for_url("/traces")
    for path in ("/evaluators/new", "/docs/create_monitor", "/monitors/health/edit"):
        page.goto(path, wait_until="networkidle")
        expect(page.locator("main form button")).to_have_count(0)
    expect(page.get_by_text("Your key can read this, but not change it.")).to_be_visible()
    expect(page.get_by_label("Service")).not_to_be_editable()
