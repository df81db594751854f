"""scikit-learn's scalers, inverted to the last bit: a bin's edge is often equal to a value in the data."""

import math
import struct
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from sklearn.preprocessing import MaxAbsScaler, MinMaxScaler, StandardScaler

from logitserve.model.features import MAX_MAGNITUDE


class Scaling(NamedTuple):
    """clip((x − centre) / divisor × factor + offset), which rounds as each of the scalers does."""

    centre: float
    divisor: float
    factor: float
    offset: float
    low: float
    high: float

    @property
    def is_clipped(self) -> bool:
        return math.isfinite(self.low)

    def apply(self, number: float) -> float:
        return min(max((number - self.centre) / self.divisor * self.factor + self.offset, self.low), self.high)


def read_scalings(scaler: Any) -> list[Scaling]:
    """One for each column."""
    centre, divisor, factor, offset, limits = 0.0, 1.0, 1.0, 0.0, (-math.inf, math.inf)
    if isinstance(scaler, MinMaxScaler):
        factor, offset, limits = scaler.scale_, scaler.min_, scaler.feature_range if scaler.clip else limits
    elif isinstance(scaler, MaxAbsScaler):
        divisor, limits = scaler.scale_, (-1.0, 1.0) if scaler.clip else limits
    elif isinstance(scaler, StandardScaler):
        centre, divisor = scaler.mean_ if scaler.with_mean else 0.0, scaler.scale_ if scaler.with_std else 1.0
    else:
        centre = scaler.center_ if scaler.with_centering else 0.0
        divisor = scaler.scale_ if scaler.with_scaling else 1.0
    parameters = [np.broadcast_to(each, scaler.n_features_in_) for each in (centre, divisor, factor, offset, *limits)]
    return [Scaling(*row) for row in np.column_stack(parameters).tolist()]


def find_first_input(scalings: Sequence[Scaling], output: float) -> float:
    """The lowest number that `scalings` take to `output` or above, by bisection over all floats."""
    high = struct.unpack("q", struct.pack("d", MAX_MAGNITUDE))[0]
    low = -high
    while low < high:
        middle = (low + high) // 2
        if _apply_scalings(scalings, _get_float(middle)) >= output:
            high = middle
        else:
            low = middle + 1
    return _get_float(low)


def find_last_input(scalings: Sequence[Scaling], output: float) -> float:
    """The highest number that `scalings` take to `output` or below."""
    return math.nextafter(find_first_input(scalings, math.nextafter(output, math.inf)), -math.inf)


def find_clip_range(scalings: Sequence[Scaling]) -> tuple[float, float] | None:
    """The inputs beyond which the output is constant."""
    if not any(scaling.is_clipped for scaling in scalings):
        return None
    low, high = (_apply_scalings(scalings, limit) for limit in (-MAX_MAGNITUDE, MAX_MAGNITUDE))
    return find_last_input(scalings, low), find_first_input(scalings, high)


def _apply_scalings(scalings: Sequence[Scaling], number: float) -> float:
    for scaling in scalings:
        number = scaling.apply(number)
    return number


def _get_float(rank: int) -> float:
    """Positive floats are ordered as their bit patterns are."""
    return math.copysign(struct.unpack("d", struct.pack("q", abs(rank)))[0], rank)
