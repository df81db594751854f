"""Where a number has its knots or cuts, and which of its values are gross outliers."""

import math
from collections.abc import Sequence

import numpy as np

from logitserve.model.features import Floats

MIN_ROWS_PER_KNOT = 5
_TAIL_QUANTILE = 0.005
_TAIL_CUT_QUANTILES = np.array([0.01, 0.025, 0.05])  # The rows of a rare class often lie in one tail.
_MIN_ROWS_PER_TAIL_STEP = 40
_CUT_TOLERANCE = 0.25  # To be round, a cut may move by this share of the way to the next quantile.


class Distribution:
    """The distinct values of a number, with their row counts."""

    def __init__(self, column: Floats, counts: Floats | None) -> None:
        is_observed = ~np.isnan(column)
        if counts is None:
            self._values, sizes = np.unique(column[is_observed], return_counts=True)
            self._sizes = sizes.astype(float)
        else:
            self._values, indices = np.unique(column[is_observed], return_inverse=True)
            self._sizes = np.bincount(indices, counts[is_observed]).astype(float)
        self._totals = np.cumsum(self._sizes)

    @property
    def range(self) -> tuple[float, float]:
        return float(self._values[0]), float(self._values[-1])

    @property
    def has_support(self) -> bool:
        """Whether enough rows differ from the commonest value to show an effect."""
        return bool(self._sizes.sum() - self._sizes.max(initial=0) >= MIN_ROWS_PER_KNOT)

    def find_outlier_bounds(self) -> tuple[float, float] | None:
        """The central 98% of the rows, widened on each side by its own width. None if the values hardly differ.

        Where those rows all hold one value, the range reaches the fifth row from each end.
        """
        if not self.has_support:
            return None
        row_count = self._totals[-1]
        for tail_count in (max(0.01 * row_count, min(MIN_ROWS_PER_KNOT, 0.1 * row_count)), MIN_ROWS_PER_KNOT - 0.5):
            low, high = self._values[np.searchsorted(self._totals, [tail_count, row_count - tail_count])]
            if high - low > 1e-6 * abs(high):
                digits = 1 - int(np.floor(np.log10(high - low)))  # Rounded bounds do not disclose a row's value.
                return round(float(2 * low - high), digits), round(float(2 * high - low), digits)
        return None

    def count_steps(self, cuts: Sequence[float]) -> Floats:
        """The number of rows in each interval between `cuts`."""
        return np.bincount(np.searchsorted(cuts, self._values, side="right"), self._sizes, len(cuts) + 1).astype(float)

    def choose_cuts(self) -> tuple[float, ...]:
        """Round numbers near the deciles, and in the tails. A value that many rows hold gets a step of its own."""
        if not self.has_support:
            return ()
        row_count = self._totals[-1]
        tails = _TAIL_CUT_QUANTILES[_TAIL_CUT_QUANTILES * row_count >= _MIN_ROWS_PER_TAIL_STEP]
        quantiles = np.concatenate([tails, np.arange(1, 10) / 10, 1 - tails[::-1]])
        gaps = np.diff([0, *quantiles, 1])
        tolerances = _CUT_TOLERANCE * np.minimum(gaps[:-1], gaps[1:])
        lows, highs = (
            np.searchsorted(self._totals, (quantiles + each) * row_count) for each in (-tolerances, tolerances)
        )
        candidates = set()
        for low, high in zip(lows, highs, strict=True):
            windows = [(low, high)] if low < high else [(low - 1, low), (low, low + 1)]
            candidates |= {
                _find_round_number(*self._values[[i, j]]) for i, j in windows if i >= 0 and j < len(self._values)
            }
        cuts, previous_total = [], 0.0
        for cut in sorted(candidates):
            total = self._totals[np.searchsorted(self._values, cut) - 1]
            if min(total - previous_total, row_count - total) >= MIN_ROWS_PER_KNOT:
                cuts.append(cut)
                previous_total = total
        return tuple(cuts)

    def choose_knots(self, knot_count: int, low: float, high: float, *, has_tails: bool) -> tuple[float, ...]:
        """About `knot_count` knots at quantiles, from `low` to `high`, with `MIN_ROWS_PER_KNOT` between any two.

        `has_tails` adds a knot near each end, so that a few extreme rows do not stretch the outer segments.
        """
        knots, previous_total = [low], 0.0
        for index in self._find_quantile_indices(knot_count, has_tails=has_tails):
            total = self._totals[index]
            if min(total - previous_total, self._totals[-1] - total) < MIN_ROWS_PER_KNOT:
                continue
            # A knot is the value of many rows or of none.
            is_common = self._sizes[index] >= MIN_ROWS_PER_KNOT
            knot = float(self._values[index] if is_common else (self._values[index] + self._values[index + 1]) / 2)
            if knots[-1] < knot < high:
                knots.append(knot)
                previous_total = total
        return (*knots, high)

    def _find_quantile_indices(self, knot_count: int, *, has_tails: bool) -> list[int]:
        if len(self._values) <= knot_count:
            return list(range(len(self._values)))
        masses = self._sizes
        for _ in range(8):  # A frequent value takes one knot, which leaves the others for the remaining rows.
            masses = np.minimum(self._sizes, masses.sum() / (knot_count - 1))
        totals = np.cumsum(masses)
        indices = np.searchsorted(totals, np.arange(1, knot_count - 1) * totals[-1] / (knot_count - 1)).tolist()
        if has_tails:
            tail_count = max(MIN_ROWS_PER_KNOT, _TAIL_QUANTILE * self._totals[-1])
            indices.append(int(np.searchsorted(self._totals, tail_count)))
            indices.append(int(np.searchsorted(self._totals, self._totals[-1] - tail_count, side="right")) - 1)
        return sorted({index for index in indices if 0 <= index < len(self._values)})


def _find_round_number(low: float, high: float) -> float:
    """The number with the fewest digits that is above `low` and at most `high`. A final 5 counts as half a digit."""
    largest_exponent = math.floor(math.log10(max(abs(low), abs(high)))) + 1
    for exponent in range(largest_exponent, max(largest_exponent - 17, -300), -1):
        for unit in (10.0**exponent, 10.0**exponent / 2):
            nearest = round((low + high) / 2 / unit)
            for multiple in (nearest, nearest + 1):
                if low < (number := round(multiple * unit, 1 - exponent)) <= high:
                    return number
    return float(high)
