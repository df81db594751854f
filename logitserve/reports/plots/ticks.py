"""Chooses ticks whose measured labels do not collide, which Matplotlib's locators do not guarantee."""

import math
from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache

import numpy as np
from matplotlib.axis import Axis, XAxis
from matplotlib.font_manager import FontProperties
from matplotlib.textpath import text_to_path
from matplotlib.ticker import MaxNLocator
from numpy.typing import ArrayLike

from logitserve.model.features import Floats
from logitserve.reports.formatting import format_number
from logitserve.reports.plots.canvas import FONT_SIZE

type TickFormatter = Callable[[Floats], list[str]]

_MAX_TICK_COUNT = 6
_LABEL_GAP = 8  # in pixels
_SUFFIXES = {1e12: "T", 1e9: "B", 1e6: "M"}


def format_number_ticks(values: Floats) -> list[str]:
    """Write millions as 1.5M where that is exact and short. An axis of years gets no thousands separator."""
    if np.abs(values).max() < 10_000:
        return [format_number(value, 12).replace(",", "") for value in values]
    return [_abbreviate_number(value) for value in values]


def _abbreviate_number(value: float) -> str:
    for unit, suffix in _SUFFIXES.items():
        if unit <= abs(value) < 1000 * unit and not value % (unit / 100):
            return format_number(value / unit) + suffix
    return format_number(value, 12)


def format_percent_ticks(shares: Floats) -> list[str]:
    return [f"{format_number(100 * share)}%" for share in shares]


def list_round_ticks(low: float, high: float, *, is_whole: bool = False) -> list[ArrayLike]:
    """Return evenly spaced candidates, from dense to sparse."""
    locators = (MaxNLocator(count, steps=[1, 2, 5, 10], integer=is_whole) for count in (7, 5, 4, 3, 2, 1))
    return [locator.tick_values(low, high) for locator in locators]


def list_logarithmic_ticks(low: float, high: float) -> list[ArrayLike]:
    """Return candidates for a logarithmic axis with 0 < `low`, from dense to sparse."""
    exponents = np.arange(math.floor(math.log10(low)), math.ceil(math.log10(high)) + 1)
    return [
        *(np.outer(10.0**exponents, factors).ravel() for factors in ([1, 2, 5], [1, 3])),
        *(10.0 ** exponents[exponents % stride == 0] for stride in (1, 2, 3)),
    ]


def set_ticks(
    axis: Axis, candidates: Iterable[ArrayLike] | None = None, format_ticks: TickFormatter = format_number_ticks
) -> None:
    """Use the candidate with the most ticks that fit; by default, round values.

    The limits of `axis` must be set, and for an x axis also the ticks of the y axis, whose labels take up width.
    """
    low, high = sorted(axis.get_view_interval())
    tolerance = 1e-9 * (high - low)
    visible = [
        np.array([value for value in np.ravel(candidate) if low - tolerance <= value <= high + tolerance])
        for candidate in (list_round_ticks(low, high) if candidates is None else candidates)
    ]
    options = sorted((values for values in visible if len(values) > 1), key=len, reverse=True)
    # Where no candidate fits, two ticks of the densest may, and one always does.
    densest = max(visible, key=len)
    values = next(
        each for each in (*options, densest[[0, -1]], densest[:1]) if _check_fit(axis, each, format_ticks(each))
    )
    axis.set_ticks(values, format_ticks(values))
    axis.set_ticks([], minor=True)
    axis.set_view_interval(low, high, ignore=True)
    if not isinstance(axis, XAxis):
        axis.grid(visible=True)


def _check_fit(axis: Axis, values: Floats, labels: Sequence[str]) -> bool:
    if isinstance(axis, XAxis):
        extents = np.array([_measure_width(label) for label in labels])
        y_labels = axis.axes.yaxis.get_major_formatter().format_ticks(list(axis.axes.get_yticks()))
        margin = max(map(_measure_width, y_labels), default=0) + float(extents.max()) / 2 + _LABEL_GAP
        length = axis.figure.bbox.width - margin - _LABEL_GAP
    else:
        extents, length = np.full(len(labels), FONT_SIZE), axis.figure.bbox.height - 3 * FONT_SIZE
    low, high, *positions = axis.get_transform().transform(np.r_[axis.get_view_interval(), values])
    distances = np.abs(np.diff(positions) / (high - low)) * length
    return len(values) <= _MAX_TICK_COUNT and bool((distances >= (extents[1:] + extents[:-1]) / 2 + _LABEL_GAP).all())


@lru_cache(4096)
def _measure_width(label: str) -> float:
    return text_to_path.get_text_width_height_descent(label, FontProperties(), ismath=False)[0]
