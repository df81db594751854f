import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from logitserve.model.coefficients import compute_coefficients
from logitserve.model.predictor import Predictor
from logitserve.store.versions import Store, get_bundled_directory
from logitserve.training import exam, tumor
from tests.support.commands import ROOT, run_cli, train
from tests.training.schema.tables import list_names, read_csv

BUNDLED = Store.from_directory(get_bundled_directory())
EXAM_COEFFICIENTS = [-15.07117373, 0.09997676, 0.15011859]  # by scikit-learn


def read_marks(**labels):
    return pd.read_csv(exam.RECIPE.data).replace(labels)


@pytest.mark.parametrize("recipe", [exam.RECIPE, tumor.RECIPE], ids=lambda recipe: recipe.name)
def test_retraining_reproduces_the_bundled_model(recipe):
    command = [sys.executable, "-m", f"training.{recipe.name}", "--models", Path("models").resolve()]
    printed = subprocess.run(command, check=True, capture_output=True, text=True, cwd=ROOT).stdout
    assert "baseline" in printed and "Sensitivity" in printed
    new, old = Store.from_directory(Path("models")).load(recipe.name).model, BUNDLED.load(recipe.name).model
    values = pd.read_csv(recipe.data)[[feature.name for feature in recipe.features]].to_numpy(float)
    np.testing.assert_allclose(*(Predictor(model).predict(values).probabilities for model in (new, old)), atol=1e-6)
    assert new.threshold == pytest.approx(old.threshold, abs=1e-6)
    for name, metric in old.metrics.items():
        assert new.metrics[name].value == pytest.approx(metric.value, abs=1e-6)


def test_tumor_reaches_its_targets():
    metrics = {name: metric.value for name, metric in BUNDLED.load("tumor").model.metrics.items()}
    assert metrics["accuracy"] >= 0.965 and metrics["auc"] >= 0.99 and metrics["sensitivity"] >= 0.97


def test_a_file_with_no_header_and_numbered_labels_trains_the_same_model(tmp_path):
    read_marks(**{"pass": 1, "fail": 0}).to_csv("marks.txt", header=False, index=False)
    model = train(tmp_path / "s", "exam", "--data", "marks.txt").model
    assert [term.estimate for term in compute_coefficients(model)] == pytest.approx(EXAM_COEFFICIENTS, abs=1e-6)
    assert "OpenIntro" not in model.description


def test_labels_that_run_the_other_way_need_positive(tmp_path):
    read_marks(**{"pass": 0, "fail": 1}).to_csv("marks.csv", index=False)
    outcome = run_cli("train", "exam", "--data", "marks.csv")
    assert outcome.status == 2 and "--positive 0" in outcome.err
    model = train(tmp_path / "s", "exam", "--data", "marks.csv", "--positive", 0).model
    assert [term.estimate for term in compute_coefficients(model)] == pytest.approx(EXAM_COEFFICIENTS, abs=1e-6)


@pytest.mark.parametrize(
    ("options", "remedy"),
    [
        (["--iterations", 2], "Raise --iterations"),
        (["--learning-rate", 500], "diverged"),
        (["--learning-rate", 1, "--trainer", "sklearn"], "--trainer gd"),
        (["--category", "mark1"], "another name"),
    ],
)
def test_a_failed_fit_says_what_to_change_and_publishes_nothing(options, remedy):
    outcome = run_cli("train", "exam", *options)
    assert outcome.status == 2 and remedy in outcome.err
    assert not Path("models").exists()


def test_an_unfinished_run_at_a_fixed_rate_is_stored_and_says_so():
    outcome = run_cli("train", "exam", "--learning-rate", 0.1, "--iterations", 50)
    stored = Store.from_directory(Path("models")).load_versions("exam")[0]
    assert outcome.status == 1 and "has not converged" in outcome.err
    assert not stored.model.training.converged and "has not converged" in (stored.directory / "report.html").read_text()


def test_one_line_of_options_names_the_features_and_the_target():
    read_marks().rename(columns={"mark1": "Test 1", "mark2": "Test 2", "class": "result"}).to_csv("m.csv", index=False)
    options = run_cli("train", "exam", "--data", "m.csv").err.rpartition("pass: ")[2]
    assert run_cli("train", "exam", "--data", "m.csv", *shlex.split(options)).status == 0


def test_an_unknown_label_is_located():
    read_marks().assign(**{"class": lambda table: table["class"].mask(table.index == 12, "pas")}).to_csv(
        "marks.csv", index=False
    )
    assert 'marks.csv, line 14: the label is "pas"' in run_cli("train", "exam", "--data", "marks.csv").err


def test_a_recipe_takes_id_and_drop_and_keeps_rows_that_lack_a_feature():
    table = read_marks().assign(student_id=lambda table: table.index // 2, group=lambda table: table.index // 4)
    table.loc[0, "mark1"] = np.nan
    for options, group_count in [({}, 116), ({"id": "group"}, 58), ({"drop": "student_id"}, 232)]:
        dataset = read_csv(table, name="exam", target="class", **options)
        assert len(set(dataset.sample.groups)) == group_count and dataset.row_count == 232
        assert [feature.nullable for feature in dataset.features] == [True, False]
    assert list_names(read_csv(table, name="exam", target="class", drop="First mark")) == ["mark2"]
