import re
import shlex
import subprocess
from pathlib import Path

import duckdb
import numpy as np

from tests.support.commands import ROOT, run_cli

PAGE = ROOT / "docs/import-export.md"


def run_shell_block(block):
    """logitserve's commands run in this process, which saves their start-up time."""
    output = ""
    for setup, arguments, redirection in re.findall(r"(?ms)(.*?)^logitserve (.*?)(?: > (\S+))?\n", block):
        subprocess.run(["sh", "-ec", setup], check=True)
        outcome = run_cli(*shlex.split(arguments))
        assert outcome.status == 0, outcome.err
        output += outcome.out
        if redirection:
            Path(redirection).write_text(outcome.out)
    return output


def test_the_examples_run_and_agree():
    Path("docs").symlink_to(ROOT / "docs")
    variables, output = {}, ""
    for language, block in re.findall(r"(?s)```(\w+)\n(.*?)```", PAGE.read_text()):
        if language == "python":
            exec(block, variables)
        elif language == "sh":
            output += run_shell_block(block)
        else:
            assert block.strip() in output

    expected = variables["pipeline"].predict_proba(variables["table"])[:, 1]
    with duckdb.connect() as database:
        database.register("customers", variables["customers"])
        for scored in (variables["scored"], database.sql(Path("churn.sql").read_text()).df()):
            np.testing.assert_allclose(scored["probability_yes"], expected, atol=1e-9, rtol=0)
    assert len(variables["model"].predict(variables["table"])["low_yes"]) == 600
