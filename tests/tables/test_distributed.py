"""On Dask, a table gives what it gives in one process."""

import gzip
import os
import time
from functools import partial
from pathlib import Path

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
from distributed import get_worker

import logitserve
from logitserve.tables.options import SourceOptions
from logitserve.tables.readers import delimited
from logitserve.tables.sources import open_table
from logitserve.tables.table import RecordBatch
from tests.support.commands import run_cli
from tests.support.servers import wait_until
from tests.tables.cluster import start_cluster

FRAME = pd.DataFrame(np.random.default_rng(0).integers(0, 103, (3_000, 2)), columns=["mark1", "mark2"])
FRAME["note"] = np.resize(["plain", 'two\nlines, "quoted"', "é"], len(FRAME))


@pytest.fixture(scope="module")
def cluster():
    with start_cluster() as running:
        yield running


@pytest.fixture
def parts():
    Path("parts").mkdir()
    for index in range(10):
        FRAME[300 * index : 300 * (index + 1)].to_parquet(f"parts/{index}.parquet", index=False)
    return "parts"


def get_worker_address(_):
    return get_worker().address


def wait_for_other_worker(directory, _):
    """Return a list of this worker's address, once both workers have begun a task."""
    (directory / str(os.getpid())).touch()
    wait_until(lambda: len(list(directory.iterdir())) == 2)
    return [get_worker().address]


def sum_first_column(batch):
    return batch.get_column(0).cast(int).sum()


def pair_with_length(batch, argument):
    return [(argument, len(batch))]


def test_workers_score_a_directory(cluster, parts, tmp_path_factory):
    assert run_cli("score", "exam", parts, "--scheduler", cluster.address) == run_cli("score", "exam", parts)
    with open_table(parts, SourceOptions(scheduler=cluster.address), []) as table:
        # The scheduler may give every short task to one worker, so these keep it busy.
        addresses = set(table.batches.reduce(partial(wait_for_other_worker, tmp_path_factory.mktemp("workers"))))
        assert len(addresses) == 2 and {each in addresses for each in table.batches.map(get_worker_address)} == {True}


def test_one_csv_file_is_split_between_records(cluster, monkeypatch):
    monkeypatch.setattr(delimited, "PARTITION_SIZE", 5_000)
    Path("in.csv").write_text("Marks\n\n" + FRAME.to_csv(index=False), "utf-8-sig")
    assert run_cli("score", "exam", "in.csv", "--scheduler", cluster.address) == run_cli("score", "exam", "in.csv")
    with open_table("in.csv", SourceOptions(scheduler=cluster.address), ["mark1"]) as table:
        assert len(table.batches.partitions) > 5
        assert RecordBatch.concatenate(table.batches).lines.to_list() == [4 + i + (i + 1) // 3 for i in range(3_000)]


def test_a_stream_is_read_locally_with_a_note(cluster):
    Path("in.csv.gz").write_bytes(gzip.compress(FRAME.to_csv().encode()))
    outcome = run_cli("score", "exam", "in.csv.gz", "--scheduler", cluster.address)
    assert outcome.out == run_cli("score", "exam", "in.csv.gz").out and "Dask is not used" in outcome.err


def test_a_corrupt_partition_is_named_and_leaves_no_output(cluster, parts):
    path = Path("parts/7.parquet")
    path.write_bytes(path.read_bytes()[:-20])
    outcome = run_cli("score", "exam", parts, "--scheduler", cluster.address, "-o", "out.parquet")
    assert outcome.status == 2 and "7.parquet" in outcome.err and list(Path().iterdir()) == [Path("parts")]


def test_a_dask_frame_gives_a_dask_frame(cluster):
    model, frame = logitserve.load_model("exam"), dd.from_pandas(FRAME, npartitions=3)
    pd.testing.assert_frame_equal(model.predict(frame).compute(scheduler="sync"), model.predict(FRAME))
    for scheduler in (cluster.address, None):
        model.score(frame, "out.parquet", scheduler=scheduler)
        assert pl.read_parquet("out.parquet")["low_pass"].equals(pl.Series(model.predict(FRAME)["low_pass"]))


def test_a_frame_in_memory_is_sent_to_the_workers(cluster):
    model = logitserve.load_model("exam")
    pd.testing.assert_frame_equal(model.predict(FRAME, scheduler=cluster.address), model.predict(FRAME))


def test_an_invalid_address_is_named():
    Path("in.csv").write_text("mark1,mark2\n70,70\n")
    outcome = run_cli("score", "exam", "in.csv", "--scheduler", "nonsense://127.0.0.1:0")
    assert outcome.status == 2 and "--scheduler nonsense://" in outcome.err


def test_tasks_that_stay_queued_beside_idle_workers_are_started(cluster, parts):
    """The loss of a worker leaves the scheduler in this state only in a rare race, so the test sets it."""
    with open_table(parts, SourceOptions(scheduler=cluster.address), []) as table:
        caches = [table.batches.cache(sum_first_column) for _ in range(5)]  # Only numerous tasks are queued.
        time.sleep(0.2)  # The scheduler releases the finished tasks meanwhile.
        table.batches.client.run_on_scheduler(lambda dask_scheduler: dask_scheduler.idle_task_count.clear())
        assert caches[0].reduce(int) == FRAME["mark1"].sum()


def test_cached_batches_survive_the_loss_of_a_worker(cluster, parts):
    """This test and the next come last, since each kills a worker."""
    with open_table(parts, SourceOptions(scheduler=cluster.address), []) as table:
        sums = table.batches.cache(sum_first_column)
        pairs = table.batches.cache(pair_with_length, range(10))
        cluster.workers[0].kill()
        assert sums.reduce(int) == FRAME["mark1"].sum()
        assert pairs.reduce(list) == [(index, 300) for index in range(10)]


def test_a_scheduler_with_no_worker_is_an_error(cluster, parts, monkeypatch):
    monkeypatch.setattr("logitserve.tables.cluster.WORKER_TIMEOUT_SECONDS", 0.5)
    for worker in cluster.workers:
        worker.kill()
    outcome = run_cli("score", "exam", parts, "--scheduler", cluster.address)
    assert outcome.status == 2 and f"dask worker {cluster.address}" in outcome.err
