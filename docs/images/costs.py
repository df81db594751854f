"""Draws costs.svg, for the method page."""

import warnings
from pathlib import Path

import matplotlib.style
import pandas as pd
from matplotlib.figure import Figure
from sklearn.exceptions import ConvergenceWarning
from sklearn.preprocessing import scale

from logitserve.reports.plots.canvas import STYLE
from logitserve.reports.plots.fit import draw_costs
from logitserve.training.exam import RECIPE
from logitserve.training.gradient_descent import GradientDescentClassifier

warnings.simplefilter("ignore", ConvergenceWarning)
marks = pd.read_csv(RECIPE.data)
X, y = scale(marks[["mark1", "mark2"]]), marks["class"]
runs = {
    f"learning rate {rate}" if rate else "default": GradientDescentClassifier(learning_rate=rate, max_iter=60).fit(X, y)
    for rate in (None, 0.1, 1, 3, 60)
}
with matplotlib.style.context([STYLE, {"font.family": "sans-serif"}]):
    figure = Figure((7, 4), layout="constrained")
    axes = figure.add_subplot()
    labels = draw_costs(axes, {name: fitted.cost_history_ for name, fitted in runs.items()})
    axes.set(xlabel=labels.x_title, ylabel=labels.y_title)
    figure.legend(loc="outside right center", frameon=False)
    figure.savefig(Path(__file__).with_suffix(".svg"), metadata={"Date": None})
