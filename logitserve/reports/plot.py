"""Plots as SVG paths, which the `draw_plot` macro renders.

Titles and legends are HTML outside the SVG, so the browser wraps long names and lays out any script.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple, cast

import numpy as np
from contourpy import FillType, LineType, contour_generator
from numpy.typing import ArrayLike

from logitserve.model.features import Floats, Integers
from logitserve.reports.axis import Axis, Tick

INK, GREY, BLUE, ORANGE = "#1c2430", "#8a94a3", "#2457c5", "#c2571a"
PALETTE = [BLUE, ORANGE, "#14866d", "#8a4fc7", "#d1306b", "#8a8400", "#19a3d1", "#6b4a2b", INK, "#e8a013"]
_MARGIN_LEFT, _MARGIN_RIGHT, _MARGIN_TOP, _MARGIN_BOTTOM = 42, 16, 8, 22
_HISTOGRAM_HEIGHT = 0.2  # of the plot area


class Mark(NamedTuple):
    role: str  # its CSS class
    color: str
    path: str


class LegendEntry(NamedTuple):
    label: str
    role: str
    color: str


@dataclass
class Plot:
    x: Axis
    y: Axis
    width: int = 400
    height: int = 290
    marks: list[Mark] = field(default_factory=list)
    legend: list[LegendEntry] = field(default_factory=list)

    @property
    def area(self) -> tuple[int, int, int, int]:
        """Left, top, right and bottom, in pixels."""
        return _MARGIN_LEFT, _MARGIN_TOP, self.width - _MARGIN_RIGHT, self.height - _MARGIN_BOTTOM

    def list_x_ticks(self) -> list[Tick]:
        left, _, right, _ = self.area
        return self.x.list_spaced_ticks(right - left)

    def to_pixels(self, xs: ArrayLike, ys: ArrayLike) -> tuple[Floats, Floats]:
        left, top, right, bottom = self.area
        # The browser clips the marks. This limit only keeps an extreme value within what it can draw.
        fractions_x, fractions_y = self.x.normalize(xs).clip(-99, 99), self.y.normalize(ys).clip(-99, 99)
        return left + fractions_x * (right - left), bottom - fractions_y * (bottom - top)

    def add_line(self, xs: ArrayLike, ys: ArrayLike, color: str = BLUE, label: str = "", role: str = "line") -> None:
        self._add_mark(role, color, [self._build_path(xs, ys)], label)

    def add_guide(self, xs: ArrayLike, ys: ArrayLike, label: str = "") -> None:
        self.add_line(xs, ys, GREY, label, "guide")

    def add_band(self, xs: ArrayLike, lows: ArrayLike, highs: ArrayLike, color: str, role: str = "band") -> None:
        self._add_mark(role, color, [self._build_path(np.r_[xs, np.flip(xs)], np.r_[lows, np.flip(highs)]) + "Z"])

    def add_points(self, xs: Sequence[float], ys: Sequence[float], color: str = BLUE, label: str = "") -> None:
        """A point is a line of no length with a round cap."""
        self._add_mark("points", color, [self._build_path([x], [y]) + "h0" for x, y in zip(xs, ys, strict=True)], label)

    def add_error_bars(self, xs: Sequence[float], lows: Sequence[float], highs: Sequence[float]) -> None:
        paths = [self._build_path([x, x], [low, high]) for x, low, high in zip(xs, lows, highs, strict=True)]
        self._add_mark("error-bars", BLUE, paths)

    def add_histogram(self, edges: Floats, heights: Floats) -> None:
        """Bars along the bottom, on a scale of their own. It extends the y axis, so it must be the first mark."""
        extension = _HISTOGRAM_HEIGHT * (self.y.high - self.y.low)
        self.y = replace(self.y, low=self.y.low - extension, ticks=self.y.list_ticks())
        tops = self.y.low + heights / heights.max() * extension
        ys = np.r_[self.y.low, tops.repeat(2), self.y.low]
        self._add_mark("histogram", GREY, [self._build_path(edges.repeat(2), ys) + "Z"])

    def add_region(self, xs: Floats, ys: Floats, surface: Floats, bounds: tuple[float, float], color: str) -> None:
        """Fill the area in which `surface` (ys × xs) lies within `bounds`."""
        generator = contour_generator(xs, ys, surface, fill_type=FillType.ChunkCombinedOffset)
        (points,), (offsets,) = cast(tuple[list[Floats | None], list[Integers | None]], generator.filled(*bounds))
        if points is not None and offsets is not None:
            rings = np.split(points, offsets[1:-1])
            self._add_mark("region", color, [self._build_path(*ring.T) + "Z" for ring in rings])

    def add_contour(self, xs: Floats, ys: Floats, surface: Floats, level: float) -> None:
        lines = contour_generator(xs, ys, surface, line_type=LineType.Separate).lines(level)
        self._add_mark("line", INK, [self._build_path(*np.asarray(line).T) for line in lines])

    def _add_mark(self, role: str, color: str, paths: list[str], label: str = "") -> None:
        self.marks.append(Mark(role, color, "".join(paths)))
        if label:
            self.legend.append(LegendEntry(label, role, color))

    def _build_path(self, xs: ArrayLike, ys: ArrayLike) -> str:
        points = np.column_stack(self.to_pixels(xs, ys)).round(1)
        if len(points) > 2:  # A point adds nothing if it shares a coordinate with both its neighbours.
            is_redundant = ((points[1:-1] == points[:-2]) & (points[1:-1] == points[2:])).any(axis=1)
            points = points[np.r_[True, ~is_redundant, True]]
        return "M" + " ".join(f"{x:g},{y:g}" for x, y in points.tolist())


def blend_color(value: float) -> str:
    """Blue at −1, white at 0 and orange at 1."""
    return tint_color(ORANGE if value > 0 else BLUE, 0.75 * min(1.0, abs(value)))


def tint_color(color: str, strength: float) -> str:
    return "#" + bytes(round(255 + strength * (channel - 255)) for channel in bytes.fromhex(color[1:])).hex()
