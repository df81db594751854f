"""The guides to a scorecard and a clinical model run as written, and what they say of the results is true."""

import re
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import logitserve
from tests.support.commands import ROOT, run_cli
from tests.support.effect_tables import add_up_rows


def follow_guide(page):
    """Return the variables of its Python blocks. The commands run in this process, which saves their start-up time."""
    variables, printed = {}, ""
    for language, block in re.findall(r"(?s)```(\w+)\n(.*?)```", (ROOT / "docs" / page).read_text()):
        if language == "python":
            exec(block, variables)
        elif language == "toml":
            Path("loans.toml").write_text(block)
        elif language == "text":
            assert block.strip() in printed
        else:
            for arguments, output_path in re.findall(r"(?m)^logitserve (.*?)(?: > (\S+))?$", block):
                outcome = run_cli(*shlex.split(arguments))
                assert outcome.status == 0, outcome.err
                printed += outcome.out
                if output_path:
                    Path(output_path).write_text(outcome.out)
    return variables


def test_the_scorecard_gives_the_same_points_and_reasons_in_a_file_in_sql_and_on_paper():
    queried, scored = follow_guide("scorecard.md")["decisions"].df(), pd.read_csv("scored.csv")
    on_paper = add_up_rows(Path("scorecard.csv").read_text(), scored.rename(columns=str.lower))
    for points in (queried["points"], on_paper["points"]):
        np.testing.assert_allclose(points, scored["points"], atol=1e-9, rtol=0)
    reasons = [frame.filter(like="reason_").fillna("").to_numpy().tolist() for frame in (queried, scored)]
    assert reasons[0] == reasons[1] and "Earlier arrears" in set(scored["reason_1"])
    model = logitserve.load_model("credit")
    assert model.metrics["auc"]["value"] == pytest.approx(0.84, abs=0.01)
    single, married = map(model.evaluate("applicants.csv", by="Marital")["subgroups"].get, ["single", "married"])
    assert single["impact_ratio"]["value"] == pytest.approx(0.6, abs=0.05) and married["impact_ratio"]["value"] == 1
    assert single["calibration"]["observed"] > married["calibration"]["observed"]


def test_the_clinical_model_is_validated_recalibrated_and_reproduced_from_its_table():
    follow_guide("clinical-model.md")
    model, patients = logitserve.load_model("relapse"), pd.read_csv("gbsg.csv", dtype={"hormon": str})
    external = logitserve.load_model("relapse", model.provenance["parent"]).evaluate(patients)
    calibration = external["calibration"]
    assert external["metrics"]["auc"]["value"] == pytest.approx(0.77, abs=0.01)
    assert (calibration["expected"], calibration["observed"]) == pytest.approx((0.12, 0.085), abs=0.005)
    assert (calibration["intercept"], calibration["slope"]) == pytest.approx((-0.4, 1), rel=0.15)
    table = Path("model.csv").read_text()
    probabilities = expit(add_up_rows(table, patients)["log_odds"])
    np.testing.assert_allclose(probabilities, model.predict(patients)["probability_yes"], atol=1e-9, rtol=0)
    assert probabilities.mean() == pytest.approx(calibration["observed"])
    assert "knot,nodes," in table and "knot,pgr," in table
