from playwright.sync_api import expect


def test_the_reference_sends_real_requests(page, server):
    page.goto("/docs")
    page.get_by_label("Search the routes").fill("post monitors")
    page.keyboard.press("Enter")
    page.wait_for_url("**/docs?q=*")
    page.get_by_role("link", name="POST /api/v1/monitors", exact=True).click()
    page.get_by_role("button", name="Send").click()
    expect(page.locator("#status")).to_have_text("201 Created")
    assert server.api.get("/monitors/tool-health").status_code == 200

    page.goto("/docs/list_traces")
    page.get_by_label("limit").fill("0")
    page.get_by_label("attributes").fill("attr.tenant=a b")
    page.get_by_role("button", name="Send").click()
    expect(page.locator("#sent")).to_contain_text("GET /api/v1/traces?limit=0&attr.tenant=a+b")
    expect(page.locator("#exchange pre")).to_contain_text('"field": "limit"')
    assert "422" in page.faults.pop()

    page.goto("/docs/delete_monitor")
    page.get_by_label("name").fill("tool-health")
    page.get_by_role("button", name="Send").click()
    expect(page.locator("#status")).to_have_text("204 No Content")
    assert server.api.get("/monitors/tool-health").status_code == 404
