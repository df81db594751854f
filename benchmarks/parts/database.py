"""`score` on a PostgreSQL query of growing length: its memory should stay flat."""

from collections.abc import Iterator

import polars as pl
import psycopg

from benchmarks.parts.score import format_run, run_process
from benchmarks.workspace import FIELDS, LOGITSERVE, Table, get_work_path
from tests.support.postgres import run_postgres

_ROW_COUNTS = (1_000_000, 10_000_000)


def run_benchmark() -> Iterator[Table]:
    table, output = [["Rows from PostgreSQL", "Seconds", "CPU seconds", "Peak MB"]], get_work_path("scored.parquet")
    scores = ", ".join(f"1 + id / {index + 1} % 10 AS {name}" for index, name in enumerate(FIELDS))
    with run_postgres() as server:
        with psycopg.connect(server.get_url()) as connection:
            rows = f"SELECT id, {scores} FROM generate_series(1, {max(_ROW_COUNTS)}) AS id"
            connection.execute(f"CREATE UNLOGGED TABLE samples AS {rows}")
        for row_count in _ROW_COUNTS:
            query = f"SELECT * FROM samples LIMIT {row_count}"
            run = run_process(LOGITSERVE, "score", "tumor", server.get_url(), "--query", query, "-o", output)
            counts = pl.scan_parquet(output).select(pl.col("id").n_unique(), pl.col("prediction").count()).collect()
            assert counts.row(0) == (row_count, row_count)
            table.append([f"{row_count:,}", *format_run(run)])
    output.unlink()
    yield table
