"""The manual is checked against the product."""

import json
import re
import subprocess
from pathlib import Path

from typer.main import get_command

from tests.support.server import Server, eventually
from tests.support.spans import a_run
from tracegrade.api.cli.main import app
from tracegrade.api.settings import Settings

REPOSITORY = Path(__file__).parents[1]


def test_the_readmes_commands_score_a_trace(tmp_path, model):
    section = (REPOSITORY / "README.md").read_text().partition("## Score your own agent")[2]
    script = "\n".join(re.findall(r"```sh\n(.*?)```", section, re.DOTALL))
    with Server(tmp_path, OPENAI_API_BASE=model.url) as server:
        server.send(a_run(["sumTool", "subtractTool"]).export())
        eventually(lambda: server.get("/traces")["items"])
        printed = subprocess.check_output(["sh", "-ec", script.replace("http://127.0.0.1:4318", server.url)], text=True)

    *_, scores, summary = map(json.loads, printed.splitlines())
    assert (scores["state"], scores["score"], len(scores["items"])) == ("done", 1, 4)
    assert [figures["pass_rate"] for figures in summary["evaluators"]] == [1] * 4


def test_every_route_and_setting_is_in_the_manual(sqlite_rig):
    api, server = ((REPOSITORY / "docs" / page).read_text() for page in ("api.md", "server.md"))
    paths = sqlite_rig.http.get("/openapi.json").json()["paths"]
    routes = [f"`{method.upper()} {path.removeprefix('/api/v1')}`" for path in paths for method in paths[path]]
    assert [route for route in routes if route not in api] == []
    spellings = {
        name: (f"`--{name.replace('_', '-')}`", f"`TRACEGRADE_{name.upper()}`") for name in Settings.model_fields
    }
    assert [
        name for name, (option, variable) in spellings.items() if option not in server and variable not in server
    ] == []


def test_every_link_between_pages_leads_somewhere():
    for page in (REPOSITORY / "README.md", *(REPOSITORY / "docs").glob("*.md")):
        for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / path if path else page
            assert target.exists(), (page.name, path)
            if anchor:
                headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
                slugs = [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]
                assert anchor in slugs, (page.name, path, anchor)


def test_the_readme_links_to_every_page_and_the_commands_page_names_every_command():
    readme, page = ((REPOSITORY / name).read_text() for name in ("README.md", "docs/cli.md"))
    manual = readme.partition("## Manual")[2]
    assert [each.name for each in (REPOSITORY / "docs").glob("*.md") if f"(docs/{each.name})" not in manual] == []
    assert [name for name in get_command(app).commands if f"`{name}`" not in page] == []
