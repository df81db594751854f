"""Rows and tables that several tests use."""

import csv
import io

import numpy as np
import pandas as pd

from logitserve.training.tumor import RECIPE

MARKS = {"mark1": 70, "mark2": 70}
P_PASS = 0.9194947  # for MARKS, by scikit-learn with C = 6.25 on standardised columns
SCORES = [feature.name for feature in RECIPE.features]
CUSTOMER = {
    "plan": "Monthly",
    "payment": "Card",
    "paperless": True,
    "tenure_months": 12,
    "monthly_charge": 70.5,
    "support_calls": 2,
}
MARKUP = "<img src=x onerror=alert(1)>"
XLSX = "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet"
LOAN_COLUMNS = {
    "age": {"cuts": [25, 35, 50], "description": "In whole years"},
    "inquiry": {"special": [-7], "effect": "decreasing", "reason": "Recent inquiries"},
    "income": {"transform": "log"},
}
LOAN_OPTIONS = {
    "date": ["applied", "due"],
    "terms": "linear",
    "points": "600:50:20",
    "config": {"column": LOAN_COLUMNS},
}


def tumor(*scores):
    return dict(zip(SCORES, scores, strict=True))


def parse_csv(text):
    return list(csv.DictReader(io.StringIO(text, newline="")))


def make_binary_table(rows=200, seed=0):
    rng = np.random.default_rng(seed)
    a, b = rng.normal(size=(2, rows))
    return pd.DataFrame({"a": a, "b": b, "y": (rng.logistic(size=rows) < 2 * a - b).astype(int)})


def make_awkward_table(rows=300):
    """Three classes, and names and levels that would be markup, a formula or a format if they were not text."""
    rng = np.random.default_rng(0)
    size = rng.normal(size=rows).round(3)
    labels = np.array(["=low", "100%s", '<b>"high"</b>'])[np.digitize(size + rng.normal(size=rows) / 2, [-0.5, 0.5])]
    kinds = rng.choice([MARKUP, "it's $(so)", "plain"], rows, p=[0.3, 0.5, 0.2])
    return pd.DataFrame({"Größe <i>cm</i>": size, "kind": kinds, "floor": rng.integers(1, 4, rows), "y": labels})


def make_loans(row_count=600):
    """For `LOAN_OPTIONS`: two dates, steps, a special code, a direction and a transform."""
    rng = np.random.default_rng(0)
    applied = pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(300, size=row_count), "D")
    days, age, inquiry = rng.integers([10, 18, 0], [90, 70, 24], (row_count, 3)).T
    income, has_code = rng.lognormal(13, 1.2, row_count).round(), rng.random(row_count) < 0.15
    logits = days / 30 - 1.5 * (age >= 35) - np.where(has_code, 2, inquiry / 12) - 0.5 * np.log(income / 5e5)
    dates = {"applied": applied.strftime("%F"), "due": (applied + pd.to_timedelta(days, "D")).strftime("%F")}
    numbers = {"age": age, "inquiry": np.where(has_code, -7, inquiry), "income": income}
    return pd.DataFrame(dates | numbers | {"y": np.where(rng.logistic(size=row_count) < logits, "bad", "good")})
