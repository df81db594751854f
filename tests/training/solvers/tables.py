"""Simulated tables, and shortcuts from a table to a fit."""

from contextlib import contextmanager

import numpy as np
import pandas as pd

import logitserve
from logitserve.model.coefficients import compute_coefficients
from logitserve.training.estimators.additive import AdditiveLogisticClassifier
from logitserve.training.loading import open_dataset
from logitserve.training.schema.config import load_config


def simulate_table(row_count, compute_logits, seed=0, number_count=3):
    """Standard normal a, b, c…, a category `kind`, and a label y with the log-odds `compute_logits(table)`."""
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(
        rng.normal(size=(row_count, number_count)), columns=list("abcdefghijklmnopqrst")[:number_count]
    )
    table["kind"] = rng.choice(["x", "y", "z"], row_count, p=[0.5, 0.3, 0.2])
    return table.assign(y=(rng.logistic(size=row_count) < compute_logits(table)).astype(int))


@contextmanager
def open_table_dataset(table, config=None, **columns):
    with open_dataset("m", load_config(config, table, {"target": "y", **columns}), None, lambda note: None) as dataset:
        yield dataset


def fit_estimator(table, **options):
    return AdditiveLogisticClassifier(**options).fit(table.drop(columns="y"), table.y)


def train_model(table, target="y", **options):
    return logitserve.train(table, target=target, notify=lambda message: None, **options)


def get_estimates(artifact):
    """The estimate, standard error and p-value of each coefficient."""
    rows = {each.term: [each.estimate, each.standard_error, each.p_value] for each in compute_coefficients(artifact)}
    return pd.DataFrame.from_dict(rows, orient="index")


def list_terms(terms, term_type):
    return {
        frozenset(term.fields) if term_type == "interaction" else term.name for term in terms if term.type == term_type
    }
