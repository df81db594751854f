"""The Python API, and the command line as a layer over it."""

import json
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

import pandas as pd
import polars as pl
import pytest

import logitserve
from tests.support.commands import CHURN, LOGITSERVE, ROOT, run_cli
from tests.support.samples import MARKS, P_PASS, make_binary_table

NEXT_YEAR = ROOT / "docs/examples/churn-next-year.csv"


@pytest.mark.parametrize("read_csv", [pd.read_csv, pl.read_csv])
def test_a_dataframe_trains_the_same_model_as_its_file(store, read_csv):
    expected = logitserve.load_model("churn", models_directory=store)
    model = logitserve.train(read_csv(CHURN), target="Churned", name="churn")
    assert model.features == expected.features
    actual = model.predict(NEXT_YEAR)["probability_yes"].to_numpy()
    assert actual == pytest.approx(expected.predict(NEXT_YEAR)["probability_yes"].to_numpy(), abs=1e-8)


def test_a_saved_model_loads_with_its_version_metrics_and_card():
    model = logitserve.train(make_binary_table(), target="y", name="m", sensitivity=0.9)
    assert not Path("models").exists()
    assert model.save() == model.version
    loaded = logitserve.load_model("m")
    assert (loaded.version, loaded.metrics, loaded.threshold) == (model.version, model.metrics, model.threshold)
    assert loaded.card == model.card and model.version in loaded._repr_html_()


def test_saving_a_format_1_model_elsewhere_keeps_its_version():
    model = logitserve.load_model("churn", models_directory=ROOT / "tests/model/formats/1")
    assert model.save("copy") == model.version == logitserve.load_model("churn", models_directory="copy").version


def test_a_format_1_model_gives_an_estimator_without_its_pickle():
    model = logitserve.load_model("exam", version="5beef6298b06")
    assert model.estimator.predict_proba(pd.DataFrame([MARKS]))[0, 1] == pytest.approx(P_PASS)


def test_a_version_that_is_held_back_warns_with_the_reason():
    table = make_binary_table()
    served = logitserve.train(table, target="y").save()
    with pytest.warns(logitserve.LogitserveWarning, match="removes fields: b"):
        logitserve.train(table, target="y", drop="b").save()
    assert logitserve.load_model("model").version == served


def test_predict_matches_columns_by_name_and_keeps_a_pandas_index():
    table = pd.DataFrame({"note": ["x", "y"], "Mark2": [70, 70], "mark1": [70, 170]}, index=["a", "b"])
    predictions = logitserve.load_model("exam").predict(table)
    assert predictions.loc["a", "probability_pass"] == pytest.approx(P_PASS)
    assert pd.isna(predictions.loc["b", "prediction"]) and "from 0 to 100" in predictions.loc["b", "error"]
    assert "note" not in predictions


def test_evaluate_gives_what_the_command_prints_as_json(store):
    printed = json.loads(run_cli("evaluate", "churn", NEXT_YEAR, "--models", store, "--json").out)
    evaluation = logitserve.load_model("churn", models_directory=store).evaluate(pl.read_csv(NEXT_YEAR))
    assert evaluation["rows"] == 300
    assert {key: evaluation[key] for key in ("metrics", "drift")} == {key: printed[key] for key in ("metrics", "drift")}


def test_an_error_names_the_keyword_in_python_and_the_flag_on_the_command_line():
    with pytest.raises(logitserve.OptionError, match="learning_rate='0' is invalid") as caught:
        logitserve.train(name="exam", learning_rate=0)
    assert caught.value.problems[0].location == ("learning_rate",)
    outcome = run_cli("train", "exam", "--learning-rate", "0")
    assert outcome.status == 2 and "--learning-rate 0 is invalid" in outcome.err


def test_a_suggested_value_is_set_apart_from_the_end_of_its_sentence():
    table = make_binary_table().astype({"y": str})
    table.loc[:14, "y"] = "."
    table.to_csv("table.csv", index=False)
    assert "pass --missing '.'. " in run_cli("train", "m", "--data", "table.csv", "--target", "y").err


def test_an_unknown_keyword_is_rejected():
    with pytest.raises(logitserve.OptionError, match="treshold"):
        logitserve.load_model("exam").predict(pl.DataFrame([MARKS]), treshold=0.2)


def test_the_command_prints_its_version():
    assert subprocess.check_output([LOGITSERVE, "--version"], text=True) == f"logitserve {version('logitserve')}\n"


def test_importing_is_light_and_changes_no_global_state():
    script = """
import csv, gc, importlib, logging, os, pkgutil, signal, sys

def get_state():
    signals = [signal.getsignal(number) for number in (signal.SIGTERM, signal.SIGINT)]
    return csv.field_size_limit(), gc.get_threshold(), gc.get_freeze_count(), signals, logging.root.handlers[:]

import polars, sklearn  # Their own imports are not under test.
before = get_state()
import logitserve
for name in logitserve.__all__:
    getattr(logitserve, name)
for package in ("logitserve", "logitserve.app", "logitserve.training"):
    for module in pkgutil.walk_packages(importlib.import_module(package).__path__, package + "."):
        importlib.import_module(module.name)
logitserve.app.main.create_app()
assert get_state() == before
"""
    subprocess.run([sys.executable, "-c", script], check=True)
    subprocess.run([sys.executable, "-c", "import sys, logitserve; assert 'numpy' not in sys.modules"], check=True)


def test_the_command_line_parser_does_not_import_numpy():
    """OPENBLAS_NUM_THREADS, which a command may set, has no effect once numpy is imported."""
    script = "import sys, logitserve.cli.main; assert 'numpy' not in sys.modules"
    subprocess.run([sys.executable, "-c", script], check=True)
