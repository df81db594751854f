"""The manual's commands run, and print what it says."""

import json
import re
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import httpx
import pytest

from logitserve.app.settings import Settings
from tests.support.commands import LOGITSERVE, ROOT, build_environment
from tests.support.samples import parse_csv
from tests.support.servers import find_free_port, serve, spawn_process, wait_until

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]


def read_blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)


def run_example(command, port, **options):
    command = [part.replace("localhost:8000", f"127.0.0.1:{port}") for part in command]
    return subprocess.check_output(command, text=True, **options)


def test_the_guide_from_a_table_to_a_served_model():
    Path("docs").symlink_to(ROOT / "docs")
    port, printed = find_free_port(), ""
    env = build_environment(port=port, drain_seconds=0)
    env["PATH"] = f"{LOGITSERVE.parent}:{env['PATH']}"
    with ExitStack() as stack:
        for commands in read_blocks("docs/own-data.md", "sh"):
            if commands == "logitserve serve\n":
                stack.enter_context(spawn_process(commands.split(), env=env))
                wait_until(lambda: httpx.get(f"http://127.0.0.1:{port}/health/ready").is_success)
            else:
                printed += run_example(["sh", "-ec", commands], port, env=env)
        wait_until(lambda: httpx.get(f"http://127.0.0.1:{port}/models/churn").json()["threshold"] < 0.5)
    assert [shown for shown in read_blocks("docs/own-data.md", "text") if shown not in printed] == []
    assert '"prediction":"yes"' in printed and "Odds ratio" in Path("churn.html").read_text()
    scored = parse_csv(Path("scored.csv").read_text())
    assert len(scored) == 300 and {row["prediction"] for row in scored} == {"yes", "no"}


def test_the_readmes_request_gets_the_response_that_it_shows(server):
    [command] = [block for block in read_blocks("README.md", "sh") if block.startswith("curl")]
    printed = run_example(["sh", "-c", command], server.port)
    [shown] = map(json.loads, read_blocks("README.md", "json"))
    assert json.loads(printed, parse_float=lambda text: round(float(text), 4)) == shown


def test_the_api_pages_examples_get_predictions(server):
    for command in read_blocks("docs/api.md", "sh"):
        printed = run_example(["sh", "-c", command], server.port, cwd=ROOT)
        if printed.startswith("{"):
            assert re.search(r'"prediction":"\w', printed), command
        else:
            assert {row["prediction"] for row in parse_csv(printed)} == {"benign", "malignant"}, command
    [code] = [block for block in read_blocks("docs/platforms.md", "python") if "tritonclient" in block]
    assert "0.9194947" in run_example([sys.executable, "-c", code], server.port)


def test_the_python_pages_examples_run(directory):
    Path("docs").symlink_to(ROOT / "docs")
    code = "\n".join(read_blocks("docs/python.md", "python"))
    with serve(models=directory, max_rows=100) as server:
        env = build_environment(models=directory)
        printed = run_example([sys.executable, "-W", "error", "-c", code], server.port, env=env)
    assert "'pass': 0.919494" in printed and "probability_yes" in printed and "('l2',)" in printed


def test_the_table_of_settings_is_complete():
    listed = re.findall(r"^\| `LOGITSERVE_(\w+)` \|", (ROOT / "docs/operations.md").read_text(), re.MULTILINE)
    assert listed == [name.upper() for name in Settings.model_fields if not name.startswith("aip_")]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_has_a_target(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / (path or page.name)
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]
