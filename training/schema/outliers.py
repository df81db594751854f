"""Numbers so far from the rest of their column that they are probably typos, or codes for a missing value."""

import re

import numpy as np

from logitserve.model.features import Floats

_MAX_DISTINCT_OUTLIERS = 3
_SENTINEL = re.compile(r"-?(9+[6-9]|88+|77+)(\.9+)?|-[1789]")


def find_outliers(sample: Floats, extremes: tuple[float, float]) -> list[float]:
    """`extremes` are the column's exact minimum and maximum, which the sample may lack."""
    sample = sample[~np.isnan(sample)]
    distinct = np.unique(np.append(sample, extremes))
    return [*_find_tail(sample, distinct), *_find_tail(sample, distinct[::-1])]


def _find_tail(sample: Floats, distinct: Floats) -> list[float]:
    """The last few of the ordered `distinct` values, if the step to them dwarfs the range of the others."""
    for start in range(max(2, len(distinct) - _MAX_DISTINCT_OUTLIERS), len(distinct)):
        # The other end may have outliers too.
        bulk, tail = distinct[min(_MAX_DISTINCT_OUTLIERS, start // 8) : start], distinct[start:]
        spread = abs(bulk[-1] - bulk[0])
        step = abs(tail[0] - bulk[-1]) / spread
        # A negative code needs no large step, if it lies well below a column that is otherwise not negative.
        is_negative_code = tail[0] < 0 <= bulk.min() and bulk.min() - tail[0] > 10
        if step <= 2 and not is_negative_code:
            continue
        row_count = np.isin(sample, tail).sum()
        is_sentinel = all(_SENTINEL.fullmatch(f"{value:.15g}") for value in tail) and 2 * row_count < len(sample)
        # Incomes or claims have a long tail, in which a large step is natural.
        has_long_tail = spread > 10 * abs(bulk[len(bulk) * 3 // 4] - bulk[len(bulk) // 4])
        is_gross = step > (10 if len(bulk) >= 5 else 50) and row_count <= max(3, len(sample) / 100)
        if is_sentinel or (is_gross and not has_long_tail):
            return [float(value) for value in tail]
    return []
