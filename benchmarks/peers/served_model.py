"""The model as the peers serve it: one vectorised call, then a result for each row."""

import os
from typing import Any

import joblib
import numpy as np

MODEL = joblib.load(os.environ["MODEL"])
FIELDS = os.environ["FIELDS"].split(",")
THRESHOLD = float(os.environ["THRESHOLD"])
NEGATIVE, POSITIVE = map(str, MODEL.classes_)


def predict_rows(rows: list[tuple[float, ...]]) -> list[dict[str, Any]]:
    return [
        {"prediction": POSITIVE if p >= THRESHOLD else NEGATIVE, "probabilities": {NEGATIVE: q, POSITIVE: p}}
        for q, p in MODEL.predict_proba(np.array(rows, dtype=float)).tolist()
    ]


def predict_lean_rows(rows: list[tuple[float, ...]]) -> list[dict[str, Any]]:
    """Only a label and one probability."""
    probabilities = MODEL.predict_proba(np.array(rows, dtype=float))[:, 1].tolist()
    return [{"prediction": POSITIVE if p >= THRESHOLD else NEGATIVE, "probability": p} for p in probabilities]
