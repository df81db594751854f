"""Stored models of extreme shapes, with random weights. They are in format 1, which is the slowest to load."""

import json
from pathlib import Path

import numpy as np

from logitserve.store.versions import compute_digest

_TRAINING = {"rows": 1000, "trainer": "gd", "l2": 1, "learning_rate": None, "iterations": 1, "converged": True}
_VALIDATION = {"sensitivity": None, "folds": 5, "repeats": 1, "seed": 0}


def list_field_names(field_count: int) -> list[str]:
    return [f"measurement_{index}" for index in range(field_count)]


def write_model(store: Path, name: str, field_count: int, class_count: int, *, promote: bool = True) -> str:
    """The result is the version."""
    rng, fields = np.random.default_rng(0), list_field_names(field_count)
    classes, weight_count = [f"class_{i}" for i in range(class_count)], (class_count - 1) * (field_count + 1)
    factor = rng.normal(size=(weight_count, 4)) / weight_count
    terms = [{"field": field, "kind": "number", "level": None, "centre": 0, "scale": 1} for field in fields]
    document = {
        "format_version": 1,
        "name": name,
        "description": "",
        "trained_at": "2026-01-01T00:00:00Z",
        "target": "y",
        "classes": classes,
        "spellings": [classes],
        "threshold": 0.5 if class_count == 2 else None,
        "features": [{"type": "number", "name": f, "label": f, "training_range": [-3, 3]} for f in fields],
        "example": dict.fromkeys(fields, 0),
        "encoding": {"terms": terms, "fills": []},
        "weights": rng.normal(size=(class_count - 1, field_count + 1)).tolist(),
        "covariance": (factor @ factor.T).tolist(),
        "metrics": {},
        "baseline": {},
        "training": _TRAINING | _VALIDATION | {"class_counts": dict.fromkeys(classes, 10)},
        "spreads": {field: {"edges": [0], "shares": [0.5, 0.5, 0, 0]} for field in fields},
    }
    version = compute_digest(document)
    (store / name / version).mkdir(parents=True)
    (store / name / version / "model.json").write_text(json.dumps(document, separators=(",", ":")))
    if promote:
        (store / name / "current").write_text(version)
    return version
