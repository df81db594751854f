"""Where a number's spline has its knots, and which of its values are gross outliers."""

import numpy as np

from logitserve.model.features import Floats

MIN_ROWS_PER_KNOT = 5
_TAIL_QUANTILE = 0.005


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

    def find_outlier_bounds(self) -> tuple[float, float] | None:
        """The central 98% of the rows, widened on each side by its own width. None if that width is 0."""
        if not self._values.size:
            return None
        tail_count = max(0.01 * self._totals[-1], min(MIN_ROWS_PER_KNOT, 0.1 * self._totals[-1]))
        low, high = self._values[np.searchsorted(self._totals, [tail_count, self._totals[-1] - tail_count])]
        if not high - low > 1e-6 * abs(high):
            return None
        digits = 1 - int(np.floor(np.log10(high - low)))  # Rounded bounds do not disclose a row's value.
        return round(float(2 * low - high), digits), round(float(2 * high - low), digits)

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
