"""Held-out log-loss and CPU time of `--terms scorecard`, beside optbinning's monotone scorecard."""

from collections.abc import Iterator

from threadpoolctl import threadpool_limits

from benchmarks.parts.accuracy import compare_with_peer
from benchmarks.training.tables import FURTHER_TABLES, TABLES, PublicTable
from benchmarks.workspace import Table

_CREDIT_TABLES = [
    *(table for table in TABLES if table.name in ("credit_data", "lending_club", "Default")),
    PublicTable("AER", "HMDA", "deny", "yes"),
]


def run_benchmark() -> Iterator[Table]:
    with threadpool_limits(1):
        yield compare_with_peer("scorecard", "optbinning", "credit tables", _CREDIT_TABLES)
        yield compare_with_peer("scorecard", "optbinning", "further tables", FURTHER_TABLES)
