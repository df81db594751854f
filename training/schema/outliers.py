"""Numbers that are cut off from the rest of their column: special codes, and probable typos."""

import re

import numpy as np

from logitserve.model.features import Feature, Floats, Integers
from logitserve.model.names import format_list, format_number
from logitserve.training.data.dataset import Batch
from logitserve.training.schema.levels import MIN_LEVEL_ROWS
from logitserve.training.schema.row_decoder import RowDecoder

_MAX_TAIL_SIZE = 3  # distinct values
_NINES = re.compile(r"-?9+(\.9+)?")
_SENTINEL = re.compile(r"-?(9+[6-9]|88+|77+)(\.9+)?|-[1789]")


def add_special_codes(rows: RowDecoder, sample: Batch) -> dict[int, tuple[Feature, str]]:
    """Each number that turns out to have codes, with a note."""
    changes = {}
    for column, (index, feature) in zip(sample.values.T, rows.features.items(), strict=True):
        is_open = feature.is_number and rows.roles.columns[index].special is None
        if is_open and (codes := _find_special_codes(column, sample.groups)):
            listed = format_list([format_number(code) for code in codes])
            note = f"{rows.names[index]}: read {listed} as codes, each with its own effect."
            changes[index] = feature.model_copy(update={"special": codes}), note
    return changes


def _find_special_codes(sample: Floats, groups: Integers) -> list[float]:
    """All-nines at either end, and a few negative integers in a column that has no other negative value."""
    distinct = np.unique(sample[~np.isnan(sample)])
    negatives = distinct[distinct < 0]
    has_negative_codes = 0 < 2 * len(negatives) < min(len(distinct) - 1, 8) and not (negatives % 1).any()
    codes = []
    for ordered, size in ((distinct, len(negatives) * has_negative_codes), (distinct[::-1], 0)):
        while size < len(ordered) and _NINES.fullmatch(f"{ordered[size]:.15g}"):
            size += 1
        gaps = np.abs(np.diff(ordered[: size + 5]))
        if 0 < size < len(gaps) and gaps[size - 1] >= 2 * gaps[size:].max():
            codes += ordered[:size].tolist()
    return sorted(code for code in codes if len(np.unique(groups[sample == code])) >= MIN_LEVEL_ROWS)


def find_outliers(sample: Floats, extremes: tuple[float, float]) -> list[float]:
    """`extremes` are the column's exact minimum and maximum, which the sample may lack."""
    sample = sample[~np.isnan(sample)]
    distinct = np.unique(np.append(sample, extremes))
    return [*_find_tail(sample, distinct), *_find_tail(sample, distinct[::-1])]


def _find_tail(sample: Floats, distinct: Floats) -> list[float]:
    """The last few of the ordered `distinct` values, if the step to them dwarfs the range of the others."""
    for start in range(max(2, len(distinct) - _MAX_TAIL_SIZE), len(distinct)):
        # The other end may have outliers too.
        bulk, tail = distinct[min(_MAX_TAIL_SIZE, start // 8) : start], distinct[start:]
        step, spread = abs(tail[0] - bulk[-1]), abs(bulk[-1] - bulk[0])
        # A negative code needs no large step, if it lies well below a column that is otherwise not negative.
        is_negative_code = tail[0] < 0 <= bulk.min() and bulk.min() - tail[0] > 10
        if step <= 2 * spread and not is_negative_code:
            continue
        row_count = np.isin(sample, tail).sum()
        is_sentinel = all(_SENTINEL.fullmatch(f"{value:.15g}") for value in tail) and 2 * row_count < len(sample)
        is_gross = step > (10 if len(bulk) >= 5 else 50) * spread and row_count <= max(3, len(sample) / 100)
        if is_sentinel or (is_gross and not _continues_long_tail(np.abs(bulk), abs(tail[0]))):
            return [float(value) for value in tail]
    return []


def _continues_long_tail(bulk: Floats, value: float) -> bool:
    """Incomes or claims span orders of magnitude, so their steps are judged on a log scale."""
    low, high = np.log(np.quantile(bulk[bulk > 0], [0.25, 0.75]))
    return bool(value < bulk.max() * np.exp(2.5 * (high - low)) and high - low > 1.2)
