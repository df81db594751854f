"""Streamed, in-memory and distributed training agree, whatever the order and partitioning of the rows."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from distributed import Client
from hypothesis import given, settings
from hypothesis import strategies as st

import logitserve
from logitserve.tables import partitions
from logitserve.tables.cluster import DistributedBatches
from logitserve.training.data import sampling
from logitserve.training.data.dataset import Batch
from tests.tables.cluster import start_cluster
from tests.training.schema.tables import make_visits, open_source

ROW_COUNT = 3000


@pytest.fixture
def small_sample(monkeypatch):
    monkeypatch.setattr(sampling, "MAX_SAMPLE_ROWS", 1000)


def make_table():
    rng = np.random.default_rng(0)
    dose, age = rng.normal(size=(2, ROW_COUNT))
    site = rng.choice(["east", "north", "west"], ROW_COUNT)
    y = rng.logistic(size=ROW_COUNT) < dose + age**2 - (site == "east")
    site[:6] = list("pqrstu")
    return pl.DataFrame({"dose": dose, "age": age, "site": site, "patient_id": rng.integers(0, 500, ROW_COUNT), "y": y})


def write_partitions(table, name, partition_count):
    Path(name).mkdir(exist_ok=True)
    for index, part in enumerate(table.iter_slices(-(-len(table) // partition_count))):
        part.write_parquet(f"{name}/{index}.parquet")
    return Path(name).resolve()


def fit_coefficients(source, **options):
    columns = {"age": {"cuts": [-1, 0, 1], "effect": "increasing"}}
    config = {"target": "y", "terms": "linear", "column": columns}
    model = logitserve.train(source, config=config, notify=lambda note: None, **options)
    return [(term["estimate"], term["standard_error"]) for term in model.coefficients]


def test_streamed_in_memory_and_distributed_fits_agree_also_if_a_worker_is_killed(monkeypatch):
    table = make_table()
    directory = write_partitions(table.sort("y", "dose"), "parts", 6)
    expected = fit_coefficients(table)
    monkeypatch.setattr(sampling, "MAX_SAMPLE_ROWS", 1000)
    monkeypatch.setattr(partitions, "CACHE_MEMORY_BYTES", 50_000)
    np.testing.assert_allclose(fit_coefficients(directory), expected, rtol=0, atol=1e-8)

    reduce, pass_count = DistributedBatches.reduce, 0

    def kill_worker_in_third_pass(batches, *arguments, **keywords):
        nonlocal pass_count
        pass_count += 1
        if pass_count == 3:
            with Client(cluster.address, set_as_default=False) as client:
                assert all(client.has_what().values())  # so the worker loses cached batches
            cluster.workers[0].kill()
        return reduce(batches, *arguments, **keywords)

    def count_solver_passes(summary):
        monkeypatch.setattr(DistributedBatches, "reduce", kill_worker_in_third_pass)

    with start_cluster() as cluster:
        distributed = fit_coefficients(directory, scheduler=cluster.address)
        recovered = fit_coefficients(directory, scheduler=cluster.address, on_read=count_solver_passes)
    np.testing.assert_allclose([distributed, recovered], [expected, expected], rtol=0, atol=1e-8)
    assert pass_count > 3


def test_dates_give_the_same_model_on_dask(small_sample):
    directory = write_partitions(pl.from_pandas(make_visits(ROW_COUNT)).cast({"visit": pl.String}), "parts", 4)
    options = {"target": "y", "date": ["booked", "visit"], "terms": "linear", "notify": list}
    with start_cluster() as cluster:
        distributed = logitserve.train(directory, scheduler=cluster.address, **options).artifact
    expected = logitserve.train(directory, **options).artifact
    assert "days(booked,visit)" in [each.name for each in distributed.encoding.derived]
    np.testing.assert_allclose(distributed.weights, expected.weights, rtol=0, atol=1e-8)


@pytest.mark.parametrize("max_sample_rows", [1000, ROW_COUNT])
def test_a_sorted_table_gives_the_same_additive_model_as_a_shuffled_one(monkeypatch, max_sample_rows):
    monkeypatch.setattr(sampling, "MAX_SAMPLE_ROWS", max_sample_rows)
    table = make_table().with_columns(age=pl.when(pl.col("dose") < 2).then("age"))
    sources = [write_partitions(table, "shuffled", 2), write_partitions(table.sort("dose"), "sorted", 5)]
    first, second = (logitserve.train(source, target="y", notify=lambda note: None).artifact for source in sources)
    assert first.features == second.features and first.features[1].nullable
    np.testing.assert_allclose(first.weights, second.weights, rtol=0, atol=1e-8)
    assert first.metrics["log_loss"].value == pytest.approx(second.metrics["log_loss"].value, abs=1e-8)


def test_the_schema_covers_rows_outside_the_sample(small_sample):
    table = make_table().with_row_index().with_columns(
        site=pl.when(pl.col("index") >= ROW_COUNT - 5).then(pl.lit("late")).otherwise("site"),
        age=pl.when(pl.col("index") < ROW_COUNT - 1).then("age"),
    )  # fmt: skip
    with open_source(write_partitions(table.drop("index", "patient_id"), "parts", 4)) as dataset:
        dose, age, site = dataset.features
        assert not dataset.is_in_memory and len(dataset.sample) < dataset.reduce(len) == ROW_COUNT
        assert dose.training_range == (table["dose"].min(), table["dose"].max()) and age.nullable
        assert site.levels == ["east", "late", "north", "west"] and site.pooled
        assert dataset.level_counts["site"].tolist() == [*((table["site"] == level).sum() for level in site.levels), 6]


def collect_dataset(source):
    with open_source(source) as dataset:
        rows = dataset.reduce(lambda batch: batch, lambda *pair: Batch.concatenate(pair))
        return dataset.sample, replace(rows, keys=None).take(np.argsort(rows.groups))


@settings(max_examples=5)
@given(seed=st.integers(0, 1000), partition_count=st.integers(2, 7))
def test_each_occurrence_of_a_repeated_row_has_its_own_group_in_any_order(tmp_path_factory, seed, partition_count):
    table = make_table().select(pl.col("dose").round(0), "y")
    directory = tmp_path_factory.mktemp("table") / "parts"
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setattr(sampling, "MAX_SAMPLE_ROWS", 1000)
        expected = collect_dataset(table.sort("y", "dose"))
        shuffled = table.sample(fraction=1, shuffle=True, seed=seed)
        sample, rows = collect_dataset(write_partitions(shuffled, directory, partition_count))
    np.testing.assert_equal([vars(sample), vars(rows)], list(map(vars, expected)))
    assert len(set(rows.groups)) == ROW_COUNT
    assert sample.labels.mean() == pytest.approx(table["y"].mean(), abs=0.05)
