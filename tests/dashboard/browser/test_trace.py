from playwright.sync_api import expect

from tests.support.spans import TraceBuilder, a_run


def test_a_failure_is_found_by_keyboard_read_and_labelled(page, server):
    server.create(
        "/monitors", name="health", interval_seconds=1, filter={"service": "tutor"}, evaluators=["step_success_rate"]
    )
    server.send((trace := a_run(failing=["sumTool"], question="Zebras?")).export())
    server.scores(trace.id)
    page.goto("/traces")
    page.get_by_role("link", name="Worst first").click()
    page.wait_for_url("/traces?sort=worst")  # and for the script that hears the key
    page.keyboard.press("/")
    page.keyboard.type("zebras\n")
    page.wait_for_url("/traces?sort=worst&q=zebras")
    page.get_by_role("cell", name="It is 5.").click()
    results = page.locator("#results")
    expect(results.get_by_text("fail 0.00")).to_be_in_viewport()

    results.get_by_text("Label", exact=True).click()
    results.get_by_role("textbox").fill("It recovered.")
    results.get_by_role("textbox").press("Enter")
    results.get_by_role("button", name="Pass").click()
    results.get_by_text("Labelled pass").click()
    (label,) = server.get("/labels", evaluator="step_success_rate")["items"]
    assert (label["passed"], label["comment"]) == (True, "It recovered.")
    results.get_by_role("button", name="Remove").click()
    results.get_by_text("Label", exact=True).wait_for()


def test_a_link_reaches_a_span_far_down_a_long_trace_and_no_page_is_wider_than_a_phone(page, server):
    trace, long = TraceBuilder(), "W" * 250
    agent = trace.agent(long)
    tools = [trace.tool(long, agent, {"n": n}, f"result {n}") for n in range(400)]
    trace.llm(agent, long, long)
    server.send(trace.export(service=long))
    server.scores(trace.id)
    page.set_viewport_size({"width": 390, "height": 800})
    page.goto(f"/traces/{trace.id}#span-{tools[350].span_id.hex()}", wait_until="commit")
    expect(page.get_by_text("result 350")).to_be_in_viewport(timeout=30_000)
    for path in ("/", "/connect", "/traces", f"/traces/{trace.id}", f"/traces/{trace.id}/spans/{agent.span_id.hex()}"):
        page.goto(path)
        assert page.evaluate("document.documentElement.scrollWidth") == 390, path
