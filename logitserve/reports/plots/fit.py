"""Plots of the fit: the decision boundary of a model of two numbers, and the cost in each iteration."""

from collections.abc import Mapping
from itertools import pairwise

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_hex, to_rgb

from logitserve.model.artifact import ModelArtifact
from logitserve.model.features import UNBOUNDED, Floats, Number
from logitserve.model.predictor import Predictor
from logitserve.reports.plots.canvas import INK, PALETTE, Labels, LegendEntry, define_plot
from logitserve.reports.plots.effects import blend_color
from logitserve.reports.plots.ticks import list_round_ticks, set_ticks

_GRID_SIZE = 60
_PROBABILITY_EDGES = (0.0, 0.1, 0.3, 0.5, 0.7, 0.9, 1.0)
_MAX_COST_POINTS = 400


def draw_costs(axes: Axes, histories: Mapping[str, Floats]) -> Labels:
    legend = list(map(LegendEntry, histories, PALETTE, strict=False))
    for (label, color, _), history in zip(legend, histories.values(), strict=True):
        iterations = np.unique(np.geomspace(1, len(history), _MAX_COST_POINTS).round().astype(int)) - 1
        axes.plot(iterations, np.asarray(history)[iterations], color=color, label=label, gid="line")
    limits = axes.set_xlim(0, max(2, *map(len, histories.values())) - 1)
    set_ticks(axes.yaxis)
    set_ticks(axes.xaxis, list_round_ticks(*limits, is_whole=True))
    return Labels("Iteration", "Mean cost", legend if len(legend) > 1 else ())


plot_costs = define_plot()(draw_costs)


def find_boundary_fields(artifact: ModelArtifact) -> list[Number]:
    """Return the two features if the model has no others, and both are numbers with a known range."""
    numbers = [each for each in artifact.features if isinstance(each, Number) and each.training_range != UNBOUNDED]
    is_drawable = len(numbers) == len(artifact.features) == 2 and len(artifact.classes) <= len(PALETTE)
    return numbers if is_drawable and all(np.ptp(each.training_range) for each in numbers) else []


@define_plot()
def plot_boundary(axes: Axes, artifact: ModelArtifact, first: Number, second: Number) -> Labels:
    xs, ys = (np.linspace(*number.training_range, _GRID_SIZE) for number in (first, second))
    grid = np.stack(np.meshgrid(xs, ys), axis=-1).reshape(-1, 2)
    surfaces = Predictor(artifact).predict(grid, intervals=False).probabilities.T.reshape(-1, len(ys), len(xs))
    if artifact.threshold is not None:
        bands = list(pairwise(_PROBABILITY_EDGES))
        labels = [f"{100 * low:g}–{high:.0%}" for low, high in bands]
        colors = [blend_color(0.8 * (low + high - 1)) for low, high in bands]
        axes.contourf(xs, ys, surfaces[1], _PROBABILITY_EDGES, colors=colors).set_gid("region")
        axes.contour(xs, ys, surfaces[1], [artifact.threshold], colors=INK).set_gid("line")
    else:
        labels, logarithms = artifact.classes, np.log(surfaces + 1e-300)
        colors = [to_hex(tuple(0.55 + 0.45 * np.array(to_rgb(color)))) for color in PALETTE[: len(labels)]]
        for index, color in enumerate(colors):
            lead = logarithms[index] - np.delete(logarithms, index, axis=0).max(axis=0)
            axes.contourf(xs, ys, lead, [0, 1000], colors=color).set_gid("region")
    set_ticks(axes.yaxis)
    set_ticks(axes.xaxis)
    axes.grid(visible=False)
    legend = [LegendEntry(label, color, "region") for label, color in zip(labels, colors, strict=True)]
    return Labels(first.label, second.label, legend)
