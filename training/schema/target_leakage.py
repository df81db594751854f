"""Columns that reveal the label, such as `alive` beside `survived`, or a claims desk that is blank without a claim."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from logitserve.exceptions import Problem
from logitserve.messages import Message, Option
from logitserve.model.features import Category, Feature, Floats, Number
from logitserve.training.data.dataset import Batch

_EXACT_ERROR_RATE = 0.001
# Class-balanced error rates, relative to the baseline's. Tumor's best column has 0.14, and its next 0.15.
_SUSPECT_LEVEL_ERROR = 0.125
_SUSPECT_NUMBER_ERROR = 0.08
_WEAK_ERROR = 0.3
_MIN_ERROR_RATIO = 5
_SCREENING_ROWS = 5000
_MIN_CLASS_ROWS = 20


class _Strength(NamedTuple):
    error: float
    is_suspect: bool = False
    is_conclusive: bool = False


def find_leaks(features: Sequence[Feature], sample: Batch, target: str) -> list[Problem]:
    """A column leaks if it is all but always right, or nearly so by its blanks or far beyond every other column."""
    # The sample is in hash order, so its first rows are a random part of it.
    head = sample.take(np.arange(min(len(sample), _SCREENING_ROWS)))
    strengths = [_measure_strength(feature, i, head, sample) for i, feature in enumerate(features)]
    next_error = min((strength.error for strength in strengths if not strength.is_suspect), default=0)
    return [
        _describe_leak(feature, _count_classes(sample, i), target)
        for i, (feature, (error, is_suspect, is_conclusive)) in enumerate(zip(features, strengths, strict=True))
        if is_conclusive or (is_suspect and next_error >= max(_WEAK_ERROR, _MIN_ERROR_RATIO * error))
    ]


def _measure_strength(feature: Feature, index: int, head: Batch, sample: Batch) -> _Strength:
    if isinstance(feature, Category) and 3 * feature.level_count > len(sample):
        return _Strength(1)  # Levels of a row or two each fit any labels.
    counts = _count_classes(head, index)
    error = _compute_balanced_error(feature, counts)
    if (
        error > _WEAK_ERROR
        and np.bincount(head.labels).min() >= _MIN_CLASS_ROWS
        and not _is_filled_for_one_class(counts)
    ):
        return _Strength(error)
    counts = _count_classes(sample, index)
    error = _compute_balanced_error(feature, counts)
    blank_error = _compute_balanced_error(feature, np.array([counts[:-1].sum(axis=0), counts[-1]]))
    limit = _SUSPECT_NUMBER_ERROR if _needs_threshold(feature, counts) else _SUSPECT_LEVEL_ERROR
    is_conclusive = blank_error <= _SUSPECT_LEVEL_ERROR or _is_filled_for_one_class(counts)
    return _Strength(error, error <= limit, is_conclusive or _is_exact(feature, counts))


def _is_filled_for_one_class(counts: Floats) -> bool:
    """Whether most rows of one class have a value and next to no others do, as with a cause of death."""
    filled, sizes = counts[:-1].sum(axis=0), counts.sum(axis=0)
    index = filled.argmax()
    other_filled, other_size = filled.sum() - filled[index], sizes.sum() - sizes[index]
    is_large_enough = min(filled[index], other_size) >= _MIN_CLASS_ROWS
    return bool(is_large_enough and 2 * filled[index] > sizes[index] and other_filled <= 0.005 * other_size)


def _needs_threshold(feature: Feature, counts: Floats) -> bool:
    """A number with one value for each class is a code. Any other number must classify with one split."""
    return isinstance(feature, Number) and len(counts) - 1 > counts.shape[1]


def _count_classes(rows: Batch, index: int) -> Floats:
    """Distinct values × classes, by ascending value. The last row is that of the missing values."""
    distinct, levels = np.unique(np.append(rows.values[:, index], np.nan), return_inverse=True)
    class_count = rows.labels.max() + 1
    counts = np.bincount(levels[:-1] * class_count + rows.labels, rows.counts, len(distinct) * class_count)
    return counts.reshape(-1, class_count).astype(float)


def _count_correct(feature: Feature, counts: Floats) -> float:
    """The most rows that each level's majority, or one split of a number, classifies correctly.

    A split is a threshold, or one value against all others, as where 0 stands for a blank.
    """
    if _needs_threshold(feature, counts):
        below = counts[:-1].cumsum(axis=0)
        sides = np.concatenate([below, counts[:-1]])
        return float((sides.max(axis=1) + (below[-1] - sides).max(axis=1)).max() + counts[-1].max())
    return float(counts.max(axis=1).sum())


def _is_exact(feature: Feature, counts: Floats) -> bool:
    error_count = counts.sum() - _count_correct(feature, counts)
    baseline_error_count = counts.sum() - counts.sum(axis=0).max()
    return bool(error_count <= min(_EXACT_ERROR_RATE * counts.sum(), baseline_error_count / 2))


def _compute_balanced_error(feature: Feature, counts: Floats) -> float:
    """Each class gets one more error, so that a few rows prove nothing."""
    class_sizes = counts.sum(axis=0)
    is_present = class_sizes > 0
    error = is_present.sum() - _count_correct(feature, counts[:, is_present] / (class_sizes[is_present] + 1))
    return float(error / max(1, is_present.sum() - 1))


def _describe_leak(feature: Feature, counts: Floats, target: str) -> Problem:
    label, accuracy = feature.label, _count_correct(feature, counts) / counts.sum()
    cause = "by its values or its blanks" if counts[-1].any() else "alone"
    message = Message(
        t"{label} {cause} gives the target {target} in {accuracy:.1%} of rows, so it probably restates it. "
        t"Pass {Option('drop', label)} or, if it is really known beforehand, {Option('keep', label)}."
    )
    return Problem(message, "target_leakage", (label,))
