"""Simulated loan applicants, and prediction logs that are written without a server."""

import uuid
from contextlib import closing
from datetime import datetime, timedelta

import numpy as np
import polars as pl
import sqlalchemy as sa

from logitserve.model.predictor import Predictor
from logitserve.monitoring.database import Database, open_database
from logitserve.monitoring.monitor import monitor_model
from logitserve.monitoring.options import MonitorOptions
from logitserve.monitoring.outcome_storage import store_outcomes
from logitserve.monitoring.outcomes import Outcome
from logitserve.monitoring.row_encoder import RowEncoder
from logitserve.options import parse_options
from logitserve.store.publishing import publish_version

FIELDS = ["age", "income", "region", "owner"]
FIRST_DAY = datetime(2026, 3, 2, 12)  # a Monday


def simulate_applicants(row_count, seed, max_age=70, logit_shift=0.0):
    """A few rows have a region so rare that a model pools it."""
    rng = np.random.default_rng(seed)
    age, income = rng.integers(18, max_age + 1, row_count), rng.normal(50, 12, row_count).round(1)
    region = rng.choice(["north", "south", "east"], row_count).astype(object)
    is_owner = rng.random(row_count) < 0.4
    logits = logit_shift - 0.5 - 0.04 * (age - 44) - 0.07 * (income - 50) + 0.6 * (region == "east") - 0.5 * is_owner
    is_rare = rng.random(row_count) < 0.005
    region[is_rare] = [f"island {number}" for number in rng.integers(10, size=is_rare.sum())]
    return pl.DataFrame(
        {
            "id": [f"{seed}-{index}" for index in range(row_count)],
            "age": age,
            "income": pl.Series(np.where(rng.random(row_count) < 0.05, np.nan, income)).fill_nan(None),
            "region": region.tolist(),
            "owner": is_owner,
            "result": np.where(rng.logistic(size=row_count) < logits, "default", "repaid"),
        }
    )


def predict_table(model, table):
    values = [[feature.decode_json(row[feature.name]) for feature in model.features] for row in table.to_dicts()]
    return Predictor(model).predict(np.array(values))


def log_predictions(location, stored, table, day=0, is_monitored=True):
    """Returns the probabilities of the positive class."""
    model, predictions = stored.model, predict_table(stored.model, table)
    region = next(feature for feature in model.features if feature.name == "region")
    unseen_levels = [level for level in table["region"] if level not in region.levels]
    rows = RowEncoder(model, stored.version).encode_rows(
        FIRST_DAY + timedelta(day), predictions, table["id"].to_list(), unseen_levels, model.threshold, is_monitored
    )
    with closing(Database(location, create=True)) as database:
        database.insert_predictions(uuid.uuid4().hex, 1, list(rows))
    return predictions.probabilities[:, 1]


def log_outcomes(location, table, day=None, name="loans"):
    """`day` is that of `log_predictions`."""
    predicted_on = None if day is None else get_date(day)
    outcomes = [Outcome(*row, predicted_on) for row in table.select("id", "result").iter_rows()]
    with closing(Database(location, create=True)) as database:
        return store_outcomes(database, name, outcomes)


def get_date(day):
    return FIRST_DAY.date() + timedelta(day)


def run_monitor(store, location, **options):
    return monitor_model(store, "loans", location, *parse_options(options, MonitorOptions))


def run_sql(location, statement):
    with open_database(location) as database, database.begin() as connection:
        result = connection.execute(sa.text(statement))
        return result.all() if result.returns_rows else None


def store_variant(store, *, promote=False, **changes):
    """Another version of `loans`, with `changes` to its artifact."""
    model = store.load("loans").model.model_copy(update=changes)
    return store.load("loans", publish_version(store, model, {}, promote=promote).version)
