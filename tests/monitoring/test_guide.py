"""The commands of docs/monitoring.md lead from training to a drift alert, outcomes and a promoted challenger."""

import re
import subprocess
from contextlib import ExitStack
from pathlib import Path

from logitserve.store.versions import Store
from tests.monitoring.simulation import run_sql
from tests.support.commands import LOGITSERVE, ROOT, build_environment
from tests.support.servers import serve, wait_until

# On a busy machine, the commit may take longer than the guide's `sleep`.
WAIT_FOR_COMMIT = """timeout 30 sh -c '
until curl -sS localhost:8000/metrics | grep -Fx "logitserve_log_backlog_rows 0.0"; do sleep 0.05; done'
"""


def read_blocks(language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / "docs/monitoring.md").read_text(), re.DOTALL)


def test_the_guide_runs_and_prints_what_it_shows(tmp_path):
    Path("docs").symlink_to(ROOT / "docs")
    env, printed, address = build_environment(), "", ""
    env["PATH"] = f"{LOGITSERVE.parent}:{env['PATH']}"
    with ExitStack() as stack:
        for commands in read_blocks("sh"):
            if commands.startswith("logitserve serve"):
                server = stack.enter_context(serve(["env", "-C", tmp_path, LOGITSERVE, *commands.split()[1:]]))
                address = server.url
                continue
            if "--forget" in commands:
                assert len(run_sql("predictions.db", *read_blocks("sql"))) == 1
            commands = commands.replace("sleep 1\n", WAIT_FOR_COMMIT)
            command = ["sh", "-ec", commands.replace("localhost:8000", address)]
            printed += subprocess.check_output(command, env=env, text=True)
        challenger, _ = Store.from_directory("models").load_versions("churn")
        wait_until(lambda: server.client.get("/models/churn").json()["version"] == challenger.version)
    assert [shown for shown in read_blocks("text") if shown not in printed] == []
    assert (
        '{"stored":300,"unmatched":0,"failed":0' in printed and f"Against {challenger.version}, on 300 rows" in printed
    )
    assert "Verdict: drift" in Path("monitor.html").read_text()
    assert run_sql("predictions.db", *read_blocks("sql")) == []
