"""Columns that reveal the label, such as `alive` beside `survived`, or a claims desk that is blank without a claim."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from logitserve.model.derived import Deriver, list_date_variables
from logitserve.model.features import Category, Date, Feature, Floats
from logitserve.model.names import format_list
from logitserve.training.data.dataset import Batch
from logitserve.training.schema.numbering import select_independent_rows

# The class-balanced error rate, relative to the baseline's. Tumor's best column has 0.14.
_MAX_ERROR = 0.1
_EXACT_ERROR_RATE = 0.001
_SCREENING_ROWS = 5000
_MIN_ROWS = 20  # for a pattern to be no accident, and as many distinct values for a column to be continuous


def find_leak(feature: Feature, sample: Batch, index: int) -> str | None:
    """How the feature `index` reveals the label, whatever the other features do; None if it does not."""
    is_number = not isinstance(feature, Category)
    if isinstance(feature, Category) and 3 * feature.level_count > len(sample):
        return None  # Levels of a row or two each fit any labels.
    # The sample is in hash order, so its first rows are a random part of it.
    row_count = _SCREENING_ROWS if np.bincount(sample.labels[:_SCREENING_ROWS]).min() >= 5 * _MIN_ROWS else None
    counts = _count_classes(sample, index, row_count)
    sizes = counts.sum(axis=0)
    # Each class gets one more error, so that a few rows prove nothing.
    balanced_error = (len(sizes) - _count_correct(counts / (sizes + 1), is_number)) / max(1, len(sizes) - 1)
    error_count = sizes.sum() - _count_correct(counts, is_number)
    is_exact = error_count <= min(_EXACT_ERROR_RATE * sizes.sum(), (sizes.sum() - sizes.max()) / 2)
    is_continuous = is_number and len(counts) > _MIN_ROWS
    blanks = [counts[-1], counts[counts.sum(axis=1).argmax()]] if is_continuous else [counts[-1]]
    if balanced_error <= _MAX_ERROR or is_exact:
        cause = "by its values or its blanks" if counts[-1].any() else "alone"
        return f"{cause} gives the label in {1 - error_count / sizes.sum():.1%} of rows"
    if any(_is_filled_for_one_class(sizes - blank, sizes) for blank in blanks):
        return "is filled in for one class only, as its blanks or zeros show"
    if is_continuous and _find_pure_values(counts):
        sample = select_independent_rows(sample, index)
        if indices := _find_pure_values(counts := _count_classes(sample, index, None)):
            values = format_list([f"{value:.15g}" for value in np.unique(sample.values[:, index])[indices]], 3)
            share = counts[indices].sum() / counts.sum()
            return f"has values that {share:.0%} of rows share, each in one class only ({values})"
    return None


def find_date_leaks(features: Sequence[Feature], sample: Batch) -> Iterator[tuple[str, str]]:
    """Each date from which a variable derives that reveals the label, and how. Of two dates, it is the later one."""
    derived = list_date_variables(features, sample.values)
    variables = replace(sample, values=Deriver(features, derived).append_columns(sample.values))
    leaking: set[str] = set()
    for index, variable in enumerate([*features, *derived]):
        is_open = leaking.isdisjoint(variable.sources) and (isinstance(variable, Date) or variable.sources)
        if is_open and (leak := find_leak(variable, variables, index)):
            name = variable.sources[-1] if variable.sources else variable.name
            leaking.add(name)
            yield name, f'gives "{variable.label}", which {leak}' if variable.sources else leak


def _count_classes(sample: Batch, index: int, row_count: int | None) -> Floats:
    """Distinct values × classes, by ascending value. The last row is that of the missing values."""
    distinct, levels = np.unique(np.append(sample.values[:row_count, index], np.nan), return_inverse=True)
    class_count = sample.labels.max() + 1
    weights = None if sample.counts is None else sample.counts[:row_count]
    counts = np.bincount(levels[:-1] * class_count + sample.labels[:row_count], weights, len(distinct) * class_count)
    table = counts.reshape(-1, class_count).astype(float)
    return table[:, table.any(axis=0)]


def _count_correct(counts: Floats, is_number: bool) -> float:
    """The most rows that each level's majority classifies correctly. A number has one interval more than classes."""
    if not is_number or len(counts) == 1:
        return float(counts.max(axis=1).sum())
    cumulative = np.hstack([np.zeros((counts.shape[1], 1)), counts[:-1].T.cumsum(axis=1)])
    best = cumulative.max(axis=0)  # for each number of values, with one interval and then with each further one
    for _ in cumulative:
        best = (cumulative + np.maximum.accumulate(best - cumulative, axis=1)).max(axis=0)
    return float(best[-1] + counts[-1].max())


def _is_filled_for_one_class(filled: Floats, sizes: Floats) -> bool:
    """Whether many rows of one class have a value and next to no others do, as with a cause of death."""
    index = filled.argmax()
    other_filled, other_size = filled.sum() - filled[index], sizes.sum() - sizes[index]
    share = filled[index] / sizes[index]
    is_no_accident = filled[index] >= _MIN_ROWS and (1 - share) ** other_size < 1e-6
    return bool(is_no_accident and share > 0.2 and other_filled <= 0.005 * other_size)


def _find_pure_values(counts: Floats) -> list[int]:
    """The index of each frequent value that is all of one class, far beyond that class's share beside the value."""
    counts = counts[:-1]
    sizes = counts.sum(axis=1)
    ends, indices = sizes.cumsum(), []
    is_frequent = (counts >= np.maximum(_MIN_ROWS, 0.06 * counts.sum(axis=0))).any(axis=1)
    for i in np.flatnonzero(is_frequent & (counts.max(axis=1) == sizes)):
        is_near = (ends > ends[i] - 2 * sizes[i]) & (ends - sizes < ends[i] + sizes[i])
        sides = [counts[:i][is_near[:i]], counts[i + 1 :][is_near[i + 1 :]]]
        share = max(
            ((side[:, counts[i].argmax()].sum() + 1) / (side.sum() + 1) for side in sides if side.size), default=1
        )
        if share < 0.85 and share ** sizes[i] < 1e-6:
            indices.append(int(i))
    return indices
