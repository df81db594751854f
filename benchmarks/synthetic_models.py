"""Models of other shapes than tumor's, trained on seeded tables."""

import shutil
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

import logitserve
from benchmarks.workspace import get_work_path
from logitserve.store.versions import get_bundled_directory

_TRAINING_ROW_COUNT = 5000


@dataclass(frozen=True)
class SyntheticModel:
    name: str
    number_count: int
    category_count: int = 0
    class_count: int = 2
    terms: str = "linear"
    compute_logits: Callable[[Any], Any] = lambda x: x[:, 1]
    points: str | None = None

    def make_features(self, row_count: int, seed: int) -> pl.DataFrame:
        """With categories, a fifth of the first number's values are missing."""
        rng = np.random.default_rng(seed)
        table = pl.DataFrame(rng.normal(size=(row_count, self.number_count)).round(3), orient="row")
        if not self.category_count:
            return table
        levels = {f"kind_{index}": rng.choice(list("abcdefgh"), row_count) for index in range(self.category_count)}
        return table.with_columns(pl.when(pl.Series(rng.random(row_count)) > 0.2).then("column_0"), **levels)

    def make_records(self, row_count: int, seed: int) -> list[dict[str, Any]]:
        return self.make_features(row_count, seed + 1).to_dicts()

    def make_table(self) -> pl.DataFrame:
        features = self.make_features(_TRAINING_ROW_COUNT, 0)
        logits = self.compute_logits(features[:, : self.number_count].to_numpy())
        ranks = pl.Series(logits + np.random.default_rng(0).logistic(size=len(logits))).rank("ordinal")
        return features.with_columns(y=ranks * self.class_count // (_TRAINING_ROW_COUNT + 1))


def _compute_curved_logits(x: Any) -> Any:
    """Five curves, five straight lines and two interactions. The other ten fields are noise."""
    return np.sin(2 * x[:, :5]).sum(axis=1) + 0.4 * x[:, 5:10].sum(axis=1) + x[:, 0] * x[:, 5] + x[:, 6] * x[:, 7]


ADDITIVE = SyntheticModel("additive", 20, terms="auto", compute_logits=_compute_curved_logits)
LINEAR = SyntheticModel("linear", 20, compute_logits=_compute_curved_logits)
WIDE = SyntheticModel("wide", 200)
MIXED = SyntheticModel("mixed", 4, category_count=5)
SEVEN_CLASSES = SyntheticModel("seven", 10, class_count=7)


def create_store(*models: SyntheticModel) -> Path:
    """A new store with the bundled models and `models`."""
    store = get_work_path("store")
    shutil.rmtree(store, ignore_errors=True)
    shutil.copytree(get_bundled_directory(), store)
    for model in models:
        trained = logitserve.train(
            model.make_table(),
            target="y",
            name=model.name,
            terms=model.terms,
            points=model.points,
            models_directory=store,
            notify=str,
        )
        trained.save(models_directory=store)
    return store
