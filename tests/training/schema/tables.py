"""Small tables with one column under test, and the dataset that training makes of them."""

import numpy as np
import pandas as pd

from logitserve.training.loading import open_dataset
from logitserve.training.schema.config import load_config
from tests.support.samples import make_binary_table

ROW_COUNT = 200
INDICES = np.arange(ROW_COUNT)


def cycle_values(*values):
    return np.resize(np.array(values, dtype=object), ROW_COUNT)


def repeat_values(counts):
    """Each key as often as its count, and the first key in the remaining rows."""
    values = [value for value, count in counts.items() for _ in range(count)]
    return np.array(values + values[:1] * (ROW_COUNT - len(values)), dtype=object)


def format_values(template, distinct_count=40):
    return [template.format(index % distinct_count) for index in range(ROW_COUNT)]


def open_source(source, name="m", served=None, config=None, **options):
    return open_dataset(name, load_config(config, source, {"target": "y"} | options), served, lambda note: None)


def read_csv(frame, **options):
    frame.to_csv("table.csv", index=False)
    with open_source("table.csv", **options) as dataset:
        return dataset


def read_columns(columns, **options):
    """The numbers a and b, the target y, and `columns`."""
    return read_csv(make_binary_table(ROW_COUNT).assign(**columns), **options)


def list_names(dataset):
    return [feature.name for feature in dataset.features]


def join_notes(dataset):
    return " ".join(map(str, dataset.notes))


def make_visits(row_count=800, seed=0, effect=1.0):
    """The log-odds rise with the days from a booking to its visit."""
    rng = np.random.default_rng(seed)
    booked = pd.Timestamp("2021-01-01") + pd.to_timedelta(rng.integers(0, 10**8, row_count), "s")
    days, x = rng.integers(0, 60, row_count), rng.normal(size=row_count).round(2)
    labels = rng.logistic(size=row_count) < x + effect * (days - 30) / 12
    visit = booked.normalize() + pd.to_timedelta(days, "D")
    return pd.DataFrame({"booked": booked, "visit": visit, "x": x, "y": labels.astype(int)})
