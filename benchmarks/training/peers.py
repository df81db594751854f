"""Runs the accuracy peers, each in its own environment, and caches their results."""

import hashlib
import json
from functools import cache
from pathlib import Path

from benchmarks.training.processes import SINGLE_THREAD, run_process
from benchmarks.training.tables import BenchmarkTable
from benchmarks.workspace import PEERS, get_work_path, install_peer


def write_table(table: BenchmarkTable) -> Path:
    path = get_work_path(f"{table.name}.parquet")
    table.load_frame().to_parquet(path)
    return path


def evaluate_peer(peer: str, table: BenchmarkTable) -> dict[str, float]:
    """`log_loss` and `seconds`. The cache key covers the script, the pinned versions and the table."""
    script = PEERS / "accuracy_peer.py"
    key = script.read_text() + (PEERS / f"accuracy_{peer}.txt").read_text() + repr(table)
    path = get_work_path(f"accuracy-{peer}-{table.name}-{hashlib.sha256(key.encode()).hexdigest()[:12]}.json")
    if not path.exists():
        command = [_install_environment(peer) / "bin/python", script, peer, write_table(table)]
        path.write_text(run_process(command, SINGLE_THREAD).output)
    return json.loads(path.read_text())


@cache
def _install_environment(peer: str) -> Path:
    return install_peer(f"accuracy_{peer}")
