import re

from playwright.sync_api import expect


def test_the_first_key_is_made_and_used_to_sign_in_and_out(page):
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
