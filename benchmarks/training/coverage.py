"""Simulations of how often a prediction's 95% interval holds the true probability."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit

import logitserve
from logitserve.model.features import Floats

_NEW_ROW_COUNT = 2000


@dataclass(frozen=True)
class Scenario:
    """Features a to e are standard normal, and `kind` has three levels. Those that the log-odds omit are noise."""

    title: str
    compute_logits: Callable[[pd.DataFrame], pd.Series]
    cluster_size: int = 1  # Rows of one id share a, kind, and a standard normal effect on their log-odds.
    options: Mapping[str, Any] = field(default_factory=dict)  # of `train`

    def measure_coverage(self, row_count: int, seed: int) -> tuple[float, float]:
        """The share of new rows that their interval covers, and the intervals' mean width."""
        rng = np.random.default_rng(seed)
        table, new_rows = self._draw_features(row_count, rng), self._draw_features(_NEW_ROW_COUNT, rng)
        logits = self.compute_logits(table)
        if self.cluster_size > 1:
            table["patient_id"] = np.arange(row_count) // self.cluster_size
            logits = logits + rng.normal(size=row_count)[table.patient_id]
        table["y"] = (rng.logistic(size=row_count) < logits).astype(int)
        predictions = logitserve.train(table, target="y", notify=lambda note: None, **self.options).predict(new_rows)
        is_covered = self._compute_probabilities(new_rows).between(predictions.low_1, predictions.high_1)
        return is_covered.mean(), (predictions.high_1 - predictions.low_1).mean()

    def _draw_features(self, row_count: int, rng: np.random.Generator) -> pd.DataFrame:
        table = pd.DataFrame(rng.normal(size=(row_count, 5)), columns=list("abcde"))
        table["kind"] = rng.choice(["x", "y", "z"], row_count)
        table[["a", "kind"]] = table.loc[table.index // self.cluster_size, ["a", "kind"]].set_index(table.index)
        return table

    def _compute_probabilities(self, rows: pd.DataFrame) -> pd.Series:
        """For a new id, whose effect is averaged out by Gauss–Hermite quadrature."""
        nodes: Floats
        nodes, weights = np.polynomial.hermite_e.hermegauss(21 if self.cluster_size > 1 else 1)
        return pd.Series(expit(self.compute_logits(rows).to_numpy()[:, None] + nodes) @ weights / weights.sum())


def _compute_monotone_logits(x: pd.DataFrame) -> pd.Series:
    """Half of the curve of a is flat, and c and d have no effect, so the truth lies on many bounds."""
    return 1.5 * np.maximum(x.a, 0) - np.tanh(x.b) + (x.kind == "y") - 1


_DIRECTIONS = {"increasing": ["a", "c"], "decreasing": ["b", "d"]}
SCENARIOS = [
    Scenario("Straight lines", lambda x: x.a - x.b / 2 + x.c / 5 + (x.kind == "y") - 1),
    Scenario("Curves", lambda x: np.sin(2 * x.a) + x.b**2 / 2 + (x.c > 0.5) - 1),
    Scenario("Curves and interactions", lambda x: np.abs(x.a) + x.b * x.c * 0.7 + x.d * (x.kind == "y") - 1),
    Scenario("Curves, 10 rows an id", lambda x: x.a + x.b**2 / 2 + (x.kind == "y") - 1, cluster_size=10),
    Scenario("Monotone curves, partly flat", _compute_monotone_logits, options=_DIRECTIONS),
    Scenario("The same, as a scorecard", _compute_monotone_logits, options={"terms": "scorecard"}),
]
