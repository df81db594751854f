"""What the report of `evaluate` says about calibration."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import logitserve
from tests.evaluation.pages import extract_text, find_element
from tests.support.commands import run_cli


@pytest.mark.parametrize("class_count", [2, 3])
def test_a_calibration_plot_that_pools_classes_says_so(class_count):
    rng = np.random.default_rng(0)
    labels = rng.integers(class_count, size=300)
    table = pd.DataFrame({"x": labels + rng.normal(size=300), "y": np.take(["a", "b", "c"], labels)})
    model = logitserve.train(table, target="y", terms="linear", notify=lambda note: None)
    model.evaluate(table, report="report.html")
    report = Path("report.html").read_text()
    for page in (report, model.card):
        caption = extract_text(find_element(page, "figure", 'id="calibration-curve"'))
        assert ("all classes together" in caption) == (class_count > 2)
    assert ("these figures are for the worst one" in extract_text(report)) == (class_count > 2)


def test_a_miscalibrated_report_gives_the_command_that_the_terminal_gives():
    marks = np.random.default_rng(0).uniform(40, 95, (400, 2)).round()
    table = pd.DataFrame(marks, columns=["mark1", "mark2"]).assign(y=["pass", "fail", "fail", "fail"] * 100)
    table.loc[marks.sum(axis=1) > 160, "y"] = "pass"
    table.to_csv("marks.csv", index=False)
    outcome = run_cli("evaluate", "exam", "marks.csv", "--target", "y", "--report", "report.html")
    (note,) = [line for line in outcome.out.splitlines() if "logitserve recalibrate exam marks.csv" in line]
    assert note in extract_text(Path("report.html").read_text())
