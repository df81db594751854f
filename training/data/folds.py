"""The assignment of rows to validation folds."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from logitserve.model.features import Booleans, Floats, Integers
from logitserve.training.data.dataset import Batch
from logitserve.training.data.hashing import hash_to_uniform

FOLD_COUNT = 5
_MAX_IMBALANCE = 0.2  # Rows that are assigned at random give about 1.
_TIME_QUANTILES = np.linspace(0.5, 1, FOLD_COUNT, endpoint=False)


@dataclass(frozen=True)
class FoldRule:
    """Gives each row a fold from that row alone, so that order and partitioning change nothing."""

    seed: int
    splits_counts: bool  # whether the copies that a frequency weight stands for are independent
    time_bounds: Floats | None = None  # the first time of each fold; earlier rows have the fold −1

    @classmethod
    def from_sample(cls, sample: Batch, seed: int, *, is_clustered: bool) -> Self:
        if sample.times is None:
            return cls(seed, splits_counts=sample.counts is not None and not is_clustered)
        quantiles = np.quantile(sample.times, _TIME_QUANTILES, weights=sample.counts, method="inverted_cdf")
        second_time = sample.times[sample.times > sample.times.min()].min(initial=np.inf)
        return cls(seed, splits_counts=False, time_bounds=np.unique(np.maximum(quantiles, second_time)))

    def assign_folds(self, batch: Batch) -> tuple[Batch, Integers]:
        """The rows and their folds. A row whose count is split appears once in each fold that has a part of it."""
        if self.time_bounds is not None and batch.times is not None:
            return batch, np.searchsorted(self.time_bounds, batch.times, side="right") - 1
        if self.splits_counts and batch.counts is not None:
            parts = self._split_counts(batch.groups, batch.counts)
            folds, rows = np.nonzero(parts)
            return replace(batch.take(rows), counts=parts[folds, rows]), folds
        return batch, (hash_to_uniform(batch.groups, self.seed) * FOLD_COUNT).astype(np.intp)

    def find_training_rows(self, folds: Integers, fold: int) -> Booleans:
        is_training: Booleans = folds != fold if self.time_bounds is None else folds < fold
        return is_training

    def _split_counts(self, keys: Integers, counts: Floats) -> Floats:
        """Folds × rows: one multinomial draw for each row. Equal parts would put each test row's twins in training."""
        from scipy.stats import binom

        parts, remaining = np.empty((FOLD_COUNT, len(counts))), counts.copy()
        for fold in range(FOLD_COUNT - 1):
            uniform = hash_to_uniform(keys, self.seed * FOLD_COUNT + fold)
            parts[fold] = binom.ppf(uniform, remaining, 1 / (FOLD_COUNT - fold))
            remaining -= parts[fold]
        parts[-1] = remaining
        return parts


def assign_stratified_folds(labels: Integers, groups: Integers, rng: np.random.Generator) -> Integers:
    """Whole groups go to the folds in round-robin order: class by class, the largest first.

    Where groups mix the classes, that may leave the folds with different class shares. Each model's intercept would
    then lean away from its test rows, and bias the pooled metrics. So such groups are assigned greedily instead.
    """
    groups = np.unique(groups, return_inverse=True)[1]
    sizes = np.bincount(groups)
    order = np.lexsort((rng.random(len(sizes)), -sizes, _find_rarest_classes(labels, groups)))
    folds = np.empty_like(order)
    folds[order] = np.arange(len(order)) % FOLD_COUNT
    if _compute_imbalance(labels, folds[groups]) > _MAX_IMBALANCE:
        folds[order] = _assign_greedily(_tabulate_labels(labels, groups)[order])
    return folds[groups]


def _tabulate_labels(labels: Integers, keys: Integers) -> Integers:
    """Keys × classes: the number of rows."""
    class_count = labels.max() + 1
    return np.bincount(keys * class_count + labels, minlength=(keys.max() + 1) * class_count).reshape(-1, class_count)


def _compute_imbalance(labels: Integers, folds: Integers) -> float:
    """Pearson's χ² of folds against classes for each degree of freedom, with an allowance of one row for rounding."""
    counts = _tabulate_labels(labels, folds)
    expected = np.outer(counts.sum(axis=1), counts.sum(axis=0)) / len(labels)
    excess = np.maximum(np.abs(counts - expected) - 1, 0)
    return float((excess**2 / np.maximum(expected, 1)).sum() / max(1, (FOLD_COUNT - 1) * (counts.shape[1] - 1)))


def _assign_greedily(class_counts: Integers) -> Integers:
    """Each group, the largest first, goes to the fold that keeps the squared shares of the classes smallest."""
    shares = class_counts / np.maximum(class_counts.sum(axis=0), 1)
    fold_shares, folds = np.zeros((FOLD_COUNT, shares.shape[1])), np.empty(len(shares), dtype=np.intp)
    for group in np.argsort(-np.vecdot(shares, shares), kind="stable"):
        folds[group] = fold = (fold_shares @ shares[group]).argmin()
        fold_shares[fold] += shares[group]
    return folds


def _find_rarest_classes(labels: Integers, groups: Integers) -> Integers:
    """A group is stratified by the rarest class in it, so that rare classes reach every fold."""
    by_rarity = np.argsort(np.bincount(labels), kind="stable")
    rarest = np.full(groups.max() + 1, len(by_rarity) - 1)
    np.minimum.at(rarest, groups, np.argsort(by_rarity)[labels])
    return by_rarity[rarest]
