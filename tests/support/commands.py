"""The command line, in this process for speed or as a process of its own."""

import io
import json
import os
import sys
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path
from typing import NamedTuple

from logitserve.cli.main import main
from logitserve.store.versions import Store

ROOT = Path(__file__).parents[2]
CHURN = ROOT / "docs/examples/churn.csv"
LOGITSERVE = Path(sys.executable).with_name("logitserve")


class Outcome(NamedTuple):
    status: int
    out: str
    err: str


def run_cli(*arguments):
    out, err = io.TextIOWrapper(io.BytesIO(), "utf-8", write_through=True), io.StringIO()
    with redirect_stdout(out), redirect_stderr(err):
        status = main([str(argument) for argument in arguments])
    return Outcome(status, out.buffer.getvalue().decode(), err.getvalue())


def train(directory, name, *options, data=None):
    """Train into `directory`, on a DataFrame if one is given, and return that version, even if it is held back."""
    if data is not None:
        path = directory.with_suffix(".csv")
        data.to_csv(path, index=False)
        options = ("--data", path, *options)
    outcome = run_cli("train", name, "--models", directory, "--json", *options)
    assert outcome.status in (0, 1), outcome.err
    return Store.from_directory(directory).load(name, json.loads(outcome.out)["version"])


def build_environment(**settings):
    """This process's variables, with these settings and no others."""
    others = {name: value for name, value in os.environ.items() if not name.startswith("LOGITSERVE_")}
    return others | {f"LOGITSERVE_{name.upper()}": str(value) for name, value in settings.items()}
