"""Cross-validated 95% intervals cover the true metrics of the final model, in seeded simulations."""

import numpy as np
import pytest
from scipy.special import expit

from logitserve.evaluation.metrics import estimate_metrics
from logitserve.evaluation.sketch import PredictionSketch
from tests.evaluation.samples import make_output

SIMULATION_COUNT = 300
METRIC_NAMES = ("auc", "log_loss", "brier")


def fit_subsets(design, labels, masks):
    """The default ridge fit on the rows of each mask, all at once."""
    weights, penalty = np.zeros((len(masks), design.shape[1])), np.diag([0] + [0.16] * (design.shape[1] - 1))
    for _ in range(6):
        fitted = expit(weights @ design.T)
        hessians = (design.T * (masks * fitted * (1 - fitted))[:, None]) @ design + penalty
        gradients = (masks * (labels - fitted)) @ design - weights @ penalty
        weights += np.linalg.solve(hessians, gradients[..., None])[..., 0]
    return weights


def compute_true_metrics(true, predicted):
    order = np.argsort(predicted)
    positives, negatives = true[order], 1 - true[order]
    return (
        positives @ (np.cumsum(negatives) - negatives / 2) / positives.sum() / negatives.sum(),
        -np.mean(true * np.log(predicted) + (1 - true) * np.log1p(-predicted)),
        np.mean(true * (1 - predicted) ** 2 + (1 - true) * predicted**2),
    )


def measure_coverage(row_count, feature_count, slope, intercept=0, group_size=1, repeat_count=2):
    """Rows of one group are copies."""
    rng, true_weights = np.random.default_rng(0), np.r_[intercept, np.full(feature_count, slope)]
    population = np.c_[np.ones(6000), rng.normal(size=(6000, feature_count))]
    true_probabilities, rows = expit(population @ true_weights), np.repeat(np.arange(row_count), group_size)
    hits = []
    for _ in range(SIMULATION_COUNT):
        design = np.c_[np.ones(row_count), rng.normal(size=(row_count, feature_count))]
        labels = (rng.random(row_count) < expit(design @ true_weights)).astype(int)
        sketches = []
        for _ in range(repeat_count):
            folds = np.argsort(np.lexsort((rng.random(row_count), labels))) % 5
            *weights, final_weights = fit_subsets(design, labels, folds != np.arange(6)[:, None])
            logits = np.vecdot(design, np.array(weights)[folds])
            groups = rows if group_size > 1 else None
            sketches.append(PredictionSketch.from_batch(labels[rows], *make_output(logits[rows]), groups))
        estimates = estimate_metrics(sketches, feature_count)
        truths = compute_true_metrics(true_probabilities, expit(population @ final_weights))
        hits.append([estimates[n].low <= t <= estimates[n].high for n, t in zip(METRIC_NAMES, truths, strict=True)])
    return np.mean(hits, axis=0)


@pytest.mark.parametrize(
    "setting",
    [(200, 10, 0.15), (200, 10, 0.6), (300, 10, 0.2, -1.7), (200, 10, 0.15, 0, 3)],
    ids=["weak features", "strong features", "rare class", "groups"],
)
def test_intervals_cover_at_least_93_percent_and_are_not_needlessly_wide(setting):
    coverage = measure_coverage(*setting)
    assert coverage.min() >= 0.93
    assert coverage.mean() <= 0.985


def test_the_log_loss_interval_extends_by_what_the_fifth_fold_adds_to_the_final_model():
    rng, true_weights, gains = np.random.default_rng(0), np.full(11, 0.2), []
    population, folds = np.c_[np.ones(4000), rng.normal(size=(4000, 10))], np.arange(500) % 5
    for _ in range(60):
        design = np.c_[np.ones(500), rng.normal(size=(500, 10))]
        labels = (rng.random(500) < expit(design @ true_weights)).astype(int)
        weights = fit_subsets(design, labels, folds != np.arange(6)[:, None])
        logits = weights @ population.T
        *fold_losses, final_loss = (np.logaddexp(0, logits) - expit(population @ true_weights) * logits).mean(axis=1)
        gains.append(np.mean(fold_losses) - final_loss)
    sketch = PredictionSketch.from_batch(labels, *make_output(np.vecdot(design, weights[folds])))
    estimate = estimate_metrics([sketch], 11)["log_loss"]
    # On the log scale, the rest of the interval is symmetric.
    extension = estimate.value * np.log(estimate.value**2 / estimate.low / estimate.high)
    assert extension == pytest.approx(np.mean(gains), rel=0.25)
