"""Draws costs.svg, for the method page."""

import warnings
from pathlib import Path

import pandas as pd
from sklearn.exceptions import ConvergenceWarning
from sklearn.preprocessing import scale

from logitserve.reports.card.charts import plot_costs
from logitserve.reports.formatting import render_svg
from logitserve.training.exam import RECIPE
from logitserve.training.gradient_descent import GradientDescentClassifier

warnings.simplefilter("ignore", ConvergenceWarning)
marks = pd.read_csv(RECIPE.data)
X, y = scale(marks[["mark1", "mark2"]]), marks["class"]
runs = {
    f"learning rate {rate}" if rate else "default": GradientDescentClassifier(learning_rate=rate, max_iter=60).fit(X, y)
    for rate in (None, 0.1, 1, 3, 60)
}
svg = render_svg(plot_costs({name: fitted.cost_history_ for name, fitted in runs.items()}))
Path(__file__).with_suffix(".svg").write_text(svg)
