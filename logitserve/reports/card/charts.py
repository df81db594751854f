"""Plots of the fit: the decision boundary of a model of two numbers, and the cost in each iteration."""

from collections.abc import Mapping
from itertools import pairwise

import numpy as np

from logitserve.model.artifact import ModelArtifact
from logitserve.model.features import UNBOUNDED, Floats, Number
from logitserve.model.predictor import Predictor
from logitserve.reports.axis import Axis
from logitserve.reports.plot import PALETTE, LegendEntry, Plot, blend_color, tint_color

_GRID_SIZE = 60
_PROBABILITY_EDGES = (0.0, 0.1, 0.3, 0.5, 0.7, 0.9, 1.0)
_MAX_COST_POINTS = 400


def plot_costs(histories: Mapping[str, Floats]) -> Plot:
    iteration_count = max(map(len, histories.values()))
    costs = np.concatenate(list(histories.values()))
    plot = Plot(Axis(0, max(1, iteration_count - 1), "Iteration", min_step=1), Axis.from_values(costs, "Mean cost"))
    for color, (label, history) in zip(PALETTE, histories.items(), strict=False):
        iterations = np.unique(np.geomspace(1, len(history), _MAX_COST_POINTS).round().astype(int)) - 1
        plot.add_line(iterations, np.asarray(history)[iterations], color, label)
    return plot


def plot_boundary(artifact: ModelArtifact) -> Plot | None:
    """None unless the model has just two features, both numbers with a known range."""
    numbers = [each for each in artifact.features if isinstance(each, Number) and each.training_range != UNBOUNDED]
    if not len(numbers) == len(artifact.features) == 2 or len(artifact.classes) > len(PALETTE):
        return None
    x_axis, y_axis = (Axis.from_values(number.training_range, number.label, padding=0) for number in numbers)
    plot = Plot(x_axis, y_axis)
    xs, ys = (np.linspace(axis.low, axis.high, _GRID_SIZE) for axis in (plot.x, plot.y))
    grid = np.stack(np.meshgrid(xs, ys), axis=-1).reshape(-1, 2)
    surfaces = Predictor(artifact).predict(grid, intervals=False).probabilities.T.reshape(-1, len(ys), len(xs))
    if artifact.threshold is not None:
        for low, high in pairwise(_PROBABILITY_EDGES):
            color = blend_color(0.8 * (low + high - 1))
            plot.add_region(xs, ys, surfaces[1], (low, high), color)
            plot.legend.append(LegendEntry(f"{100 * low:g}–{high:.0%}", "region", color))
        plot.add_contour(xs, ys, surfaces[1], artifact.threshold)
        return plot
    for index, name in enumerate(artifact.classes):
        logarithms = np.log(surfaces + 1e-300)
        lead = logarithms[index] - np.delete(logarithms, index, axis=0).max(axis=0)
        color = tint_color(PALETTE[index], 0.45)
        plot.add_region(xs, ys, lead, (0, np.inf), color)
        plot.legend.append(LegendEntry(name, "region", color))
    return plot
