"""Turns a function that draws on Matplotlib axes into inline SVG.

The SVG holds marks and ticks only. Titles, legends and all of users' text are HTML around it, so the browser wraps
long names and lays out any script.
"""

import hashlib
import io
import re
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import wraps
from typing import Any, Concatenate, Literal, NamedTuple

import matplotlib.style
from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.backends.backend_svg import FigureCanvasSVG
from matplotlib.figure import Figure

INK, GREY, BLUE, ORANGE = "#1c2430", "#8a94a3", "#2457c5", "#c2571a"
PALETTE = [BLUE, ORANGE, "#14866d", "#8a4fc7", "#d1306b", "#8a8400", "#19a3d1", "#6b4a2b", INK, "#e8a013"]
PIXELS_PER_INCH = 72  # With this resolution, Matplotlib's points are the SVG's pixels.
FONT_SIZE = 11
STYLE: dict[Any, Any] = {
    "axes.edgecolor": "#b4bcc8",
    "axes.axisbelow": True,
    "axes.spines.left": False,
    "axes.spines.right": False,
    "axes.spines.top": False,
    "figure.dpi": PIXELS_PER_INCH,
    # Labels are measured in this font. It is wider than the fonts in which browsers show them.
    "font.family": "DejaVu Sans",
    "font.size": FONT_SIZE,
    "grid.color": "#e9ecf1",
    "lines.linewidth": 2,
    "lines.solid_capstyle": "round",
    "svg.fonttype": "none",
    "svg.hashsalt": "logitserve",
    "xtick.color": "#b4bcc8",
    "xtick.labelcolor": "#566070",
    "ytick.labelcolor": "#566070",
    "ytick.left": False,
}
_style_lock = threading.Lock()  # Matplotlib's settings are global.


class LegendEntry(NamedTuple):
    label: str
    color: str
    symbol: Literal["line", "guide", "points", "region"] = "line"


@dataclass(frozen=True)
class Labels:
    x_title: str = ""
    y_title: str = ""
    legend: Sequence[LegendEntry] = ()


@dataclass(frozen=True)
class Plot:
    """`content` is the children of an `svg` element. A mark's `gid` has become the class of its group."""

    content: Markup
    width: int
    height: int
    labels: Labels

    @property
    def id(self) -> str:
        return f"plot-{_compute_digest(self.content)}"


def render_plot(draw: Callable[[Axes], Labels], width: int, height: int) -> Plot:
    """Call `draw` on new axes, whose margins then fit their tick labels unless `draw` sets a position."""
    output = io.StringIO()
    with _style_lock, matplotlib.style.context(["default", STYLE]):
        figure = Figure((width / PIXELS_PER_INCH, height / PIXELS_PER_INCH), layout="constrained", frameon=False)
        axes = figure.add_subplot(facecolor="none")
        labels = draw(axes)
        FigureCanvasSVG(figure).print_svg(output)  # type: ignore[no-untyped-call]
    return Plot(Markup(_extract_content(output.getvalue())), width, height, labels)


def define_plot[**P](
    width: int = 400, height: int = 290
) -> Callable[[Callable[Concatenate[Axes, P], Labels]], Callable[P, Plot]]:
    """Decorate `draw(axes, ...)`, so that calling it without `axes` returns a `Plot`."""

    def decorate(draw: Callable[Concatenate[Axes, P], Labels]) -> Callable[P, Plot]:
        @wraps(draw)
        def plot(*args: P.args, **kwargs: P.kwargs) -> Plot:
            return render_plot(lambda axes: draw(axes, *args, **kwargs), width, height)

        return plot

    return decorate


def draw_guide(axes: Axes, start: tuple[float, float], end: tuple[float, float]) -> None:
    """Draw a dotted reference line through two points, across the whole axes."""
    axes.axline(start, end, color=GREY, linewidth=1.3, linestyle=(0, (1, 3)), gid="guide")


def _extract_content(document: str) -> str:
    """Drop the prolog and the global style, and make every id unique among the plots of a page."""
    content = document[document.index('<g id="figure_1">') : document.rindex("</svg>")]
    content = re.sub(r'<g id="([a-z0-9.-]+)(?:_\d+)?"', r'<g class="\1"', content)
    content = re.sub(r"(?<=\d\.\d\d)\d+(?=[\s\"])", "", " ".join(content.split()))  # coordinates, to 0.01 pixel
    return re.sub(r'( id="|="#|\(#)', rf"\1p{_compute_digest(content)}", content)


def _compute_digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:10]
