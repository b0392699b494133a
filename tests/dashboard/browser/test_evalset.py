from playwright.sync_api import expect

CASE = {
    "id": "a/b?c #d",
    "description": "Two\nlines",
    "tags": ["a, b", "c"],
    "reviewed": False,
    "evaluators": [{"evaluator": "exact_match"}],
    "source_traces": ["ab" * 16],
    "turns": [
        {"message": "\n Hi\r\n\0", "answer": "", "tool_calls": [], "prohibited": [" sorry"], "max_tokens": 5},
        {"message": "Go", "tool_calls": [[{"name": "a", "arguments": {"id": 2**63 + 1}}, {"name": "b"}]]},
    ],
}


def test_an_evalset_is_made_and_a_case_is_written_mended_and_deleted(page, server):
    page.goto("/evalsets")
    page.locator("#create").get_by_label("Name").fill("cases")
    page.get_by_role("button", name="Create").click()
    page.get_by_role("link", name="Add a case").click()
    for message in ("Dropped", "Add 1 and 2"):
        page.get_by_label("The user says").last.fill(message)
        page.get_by_role("button", name="Add a turn").click()
    page.get_by_label("The user says").last.fill("Thanks")
    page.get_by_role("button", name="Remove").first.click()
    page.get_by_label("Expected calls").first.fill("sumTool(1, 2)")
    page.get_by_role("button", name="Save").click()
    expect(page.get_by_role("alert")).to_contain_text("Give each argument its name")
    expect(page.get_by_label("Expected calls").first).to_be_focused()
    assert "422" in page.faults.pop()

    page.get_by_label("Expected calls").first.fill("sumTool(a=1, b=2)")
    page.get_by_role("button", name="Save").click()
    page.wait_for_url("**/evalsets/cases")
    (thread,) = server.get("/evalsets/cases")["threads"]
    calls = [{"name": "sumTool", "arguments": {"a": 1, "b": 2}}]
    assert [(turn["message"], turn["tool_calls"]) for turn in thread["turns"]] == [
        ("Add 1 and 2", calls),
        ("Thanks", None),
    ]
    page.get_by_role("button", name="Delete", exact=True).click()
    expect(page.get_by_text("No cases yet")).to_be_visible()


def test_saving_loses_nothing_and_files_go_out_and_in(page, server):
    before = server.create("/evalsets", name="kept", threads=[CASE])["threads"][0]
    page.goto("/evalsets/kept")
    page.get_by_role("link", name="Edit").click()
    page.get_by_role("button", name="Save", exact=True).click()
    page.wait_for_url("**/evalsets/kept")
    assert server.get("/evalsets/kept")["threads"] == [before]

    with page.expect_download() as download:
        page.get_by_role("link", name="Export YAML").click()
    download.value.save_as(file := server.folder / download.value.suggested_filename)
    page.goto("/evalsets")
    page.locator("#import").get_by_label("Name", exact=True).fill("copy")
    page.get_by_label("File").set_input_files(file)
    page.get_by_role("button", name="Import").click()
    page.get_by_role("button", name="Confirm").click()
    expect(page.get_by_role("link", name="To review 0")).to_be_visible()
    assert server.get("/evalsets/copy")["threads"] == [before | {"reviewed": True}]
