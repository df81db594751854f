"""A fit from batches equals the fit in memory."""

from contextlib import ExitStack
from dataclasses import replace

import numpy as np
import pytest

from logitserve.exceptions import InputError
from logitserve.tables.partitions import Batches, CacheStorage
from logitserve.training import pipeline
from logitserve.training.options import TrainingConfig
from logitserve.training.solvers import covariance
from tests.training.solvers.tables import get_estimates, list_terms, open_table_dataset, simulate_table


def compute_logits(x):
    return x.a**2 - 1 + x.b + (x.kind == "y")


TABLE = simulate_table(3000, compute_logits, number_count=2)
EXTRA_COLUMNS = {
    "id": np.arange(3000) // 6,
    "count": np.arange(3000) % 4 + 1,
    "weight": np.arange(3000) % 7 + 0.5,
    "time": np.arange(3000) // 100,
    "category": np.random.default_rng(0).geometric(0.03, 3000).clip(max=50),
}


def stream_dataset(dataset, sample_size=500):
    """The same rows in uneven batches, sorted by class, with one batch empty."""
    rows = dataset.sample.take(np.argsort(dataset.sample.labels))
    batches = [rows.take(indices) for indices in np.split(np.arange(len(rows)), [1, 700, 700])]
    sample = dataset.sample.take(np.arange(sample_size))
    return replace(dataset, sample=sample, batches=Batches([batches], CacheStorage(ExitStack())))


def train_both_ways(table, config, sample_size=500, **columns):
    with open_table_dataset(table, **columns) as dataset:
        return [
            pipeline.train_model("m", each, config).artifact for each in (stream_dataset(dataset, sample_size), dataset)
        ]


@pytest.mark.parametrize("l2", [0, 0.16])
@pytest.mark.parametrize("role", EXTRA_COLUMNS)
def test_a_streamed_linear_fit_equals_the_one_in_memory(role, l2, monkeypatch):
    monkeypatch.setattr(covariance, "_MAX_GROUP_CELLS", 1000)
    table = TABLE.assign(extra=EXTRA_COLUMNS[role])
    streamed, expected = train_both_ways(table, TrainingConfig(l2=l2), **{role: "extra"})
    np.testing.assert_allclose(get_estimates(streamed)[[0, 1]], get_estimates(expected)[[0, 1]], atol=1e-8, rtol=0)
    assert streamed.metrics["log_loss"].value == pytest.approx(expected.metrics["log_loss"].value, abs=0.01)


def test_a_streamed_additive_fit_of_three_classes_equals_the_one_in_memory():
    table = TABLE.assign(y=TABLE.y * (1 + (TABLE.index % 3 == 0)), b=TABLE.b.mask(TABLE.index % 20 == 0))
    streamed, expected = train_both_ways(table, TrainingConfig(), sample_size=len(table))
    assert list_terms(streamed.encoding.terms, "spline") == {"a"}
    np.testing.assert_allclose(streamed.weights, expected.weights, atol=1e-8)
    np.testing.assert_allclose(streamed.covariance.to_matrix(), expected.covariance.to_matrix(), atol=1e-8)
    assert streamed.metrics["log_loss"].value == pytest.approx(expected.metrics["log_loss"].value, abs=0.01)


@pytest.mark.parametrize("terms", ["auto", "linear"])
def test_a_class_that_the_sample_lacks_is_fitted_from_the_stream(terms):
    table = simulate_table(3000, lambda x: x.a - 5, number_count=2)
    with open_table_dataset(table) as dataset:
        streamed = stream_dataset(dataset)
        streamed = replace(streamed, sample=streamed.sample.take(streamed.sample.labels == 0))
        artifact = pipeline.train_model("m", streamed, TrainingConfig(terms=terms, sensitivity=0.8)).artifact
    assert artifact.metrics["auc"].value > 0.6 and artifact.metrics["sensitivity"].value == pytest.approx(0.8, abs=0.15)


def test_separation_is_reported_from_a_stream():
    with pytest.raises(InputError, match="separation: kind"):
        train_both_ways(TABLE.assign(y=TABLE.y.where(TABLE.kind != "z", 0)), TrainingConfig(l2=0))


def test_an_in_memory_trainer_collects_the_stream():
    streamed, expected = train_both_ways(TABLE.head(900), TrainingConfig(trainer="gd"), sample_size=100)
    np.testing.assert_allclose(get_estimates(streamed), get_estimates(expected), atol=1e-8)


@pytest.mark.parametrize("terms", ["auto", "linear", "scorecard"])
def test_streamed_directions_cuts_and_codes_equal_those_in_memory(terms):
    table = TABLE.assign(b=np.where(TABLE.index % 10, np.exp(TABLE.b), -7), c=TABLE.a + TABLE.index % 3)
    columns = {"b": {"special": [-7], "transform": "log"}, "c": {"cuts": [0, 1, 2], "effect": "decreasing"}}
    with open_table_dataset(table, config={"column": columns}) as dataset:
        config = TrainingConfig(terms=terms, increasing=["a"])
        streamed, expected = (
            pipeline.train_model("m", each, config).artifact for each in (stream_dataset(dataset, 3000), dataset)
        )
    assert streamed.encoding.directions.items() >= {"a": "increasing", "c": "decreasing"}.items()
    np.testing.assert_allclose(streamed.weights, expected.weights, atol=1e-7)
    assert streamed.metrics["log_loss"].value == pytest.approx(expected.metrics["log_loss"].value, abs=0.01)
