import numpy as np
import pandas as pd
import polars as pl
import pytest
import statsmodels.formula.api as smf

import logitserve
from logitserve.exceptions import InputError
from logitserve.interop.classifier import LogitserveClassifier
from logitserve.interop.coefficients import import_coefficients
from logitserve.interop.options import CoefficientOptions, ImportOptions
from logitserve.model.coefficients import compute_coefficients
from logitserve.model.predictor import Predictor
from logitserve.tables.options import ReadOptions


def run_import(text, notes=None, classes="alive, dead"):
    notify = (lambda note: None) if notes is None else notes.append
    return import_coefficients(
        "paper", text.encode(), ImportOptions(), CoefficientOptions(classes=classes), ReadOptions(), notify
    )


@pytest.mark.parametrize("seed", range(3))
def test_a_statsmodels_table_gives_its_predictions_and_is_reported_as_printed(seed):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(
        {
            "age": rng.uniform(20, 80, 300),
            "sex": rng.choice(["f", "m"], 300),
            "stage": rng.choice(["I", "II", "III"], 300),
            "y": rng.integers(2, size=300),
        }
    )
    fitted = smf.logit("y ~ sex * stage + age * sex + I(age ** 2)", table).fit(disp=0)
    terms = fitted.params.index.str.replace("[T.", "=").str.replace("]", "").str.replace("I(age ** 2)", "age^2")
    printed = dict(zip(terms, fitted.params, strict=True))
    model = run_import("term,estimate\nsex=f,0\nstage=I,ref\n" + fitted.params.to_csv(header=False))
    np.testing.assert_allclose(LogitserveClassifier(model).predict_proba(table)[:, 1], fitted.predict(table), atol=1e-9)
    reported = {each.term: each.estimate for each in compute_coefficients(model)}
    assert reported == pytest.approx(
        {term.replace("Intercept", "intercept").replace("^2", ":age"): value for term, value in printed.items()}
    )
    assert (model.classes, model.features[0].levels, model.features[0].pooled) == (["alive", "dead"], ["f", "m"], False)


def test_a_table_as_a_journal_prints_it():
    notes = []
    text = "Term;Estimate;SE\n(Intercept);−3,2;0,4\nAge (years);0,05**;0,01\n"
    text += "Sex = Female;–0,4;0,1\nsmoker=yes;0,7;0,2\nicu=true;1;1\n"
    model = run_import(text, notes)
    rows = pd.DataFrame({"Age (years)": 60, "sex": ["female", "male"], "smoker": ["no", "yes"], "icu": [False, True]})
    np.testing.assert_allclose(LogitserveClassifier(model).predict_proba(rows)[:, 1], 1 / (1 + np.exp([0.6, -1.5])))
    assert [feature.type for feature in model.features] == ["number", "category", "category", "boolean"]
    assert len(notes) == 1 and "Sex has no reference level" in notes[0]
    assert Predictor(model).predict(np.zeros((1, 4))).intervals.shape == (1, 0)
    assert {(each.standard_error, each.p_value, each.odds_ratio.low) for each in compute_coefficients(model)} == {
        (None,) * 3
    }


@pytest.mark.parametrize(
    ("term", "level"), [("shift=08:00", "08:00"), ("C(shift)[T.2]", "2"), ("C(shift, Treatment(1))[T.late]", "late")]
)
def test_a_level_is_read_in_each_notation(term, level):
    model = run_import(f'term,estimate\nintercept,-1\nshift=first,ref\n"{term}",0·5\n')
    assert (model.features[0].levels, model.weights) == (["first", level], [[-1, 0, 0.5]])


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        ("age,1\nsex=f,1", "must have an intercept"),
        ("intercept,1\nage,", 'line 3: the estimate is ""'),
        ("intercept,1\nage,0.5 (0.1)", "must be a number"),
        ("intercept,1\nage,5%", "must be a number"),
        ("intercept,1\na:b,1\nB:A,2", "line 4.*repeats"),
        ("intercept,1\nage,1\nage=old,2", "with and without a level"),
        ("intercept,1\nage>=65,1", "is not a term"),
        ("intercept,1\nage^3,1", "is not a term"),
        ("intercept,1\na:b:c,1", "more than two"),
        ("intercept,1\nid,1", "reserved"),
        ("intercept,1\nSex: female,1", 'write "Sex=female"'),
        ("intercept,1\nMale,ref\nFemale,1", "line 3.*FIELD=LEVEL"),
        ("intercept,0.02\nsex=m,1.00\nsex=f,1.4", "look like odds ratios"),
    ],
)
def test_an_ambiguous_table_is_rejected_with_its_cause(rows, cause):
    with pytest.raises(InputError, match=cause):
        run_import(f"term,estimate\n{rows}\n")


def test_odds_ratios_and_missing_classes_are_rejected():
    with pytest.raises(InputError, match="columns term and estimate"):
        run_import("term,odds ratio\nintercept,0.1\nage,1.05\n")
    with pytest.raises(InputError, match="two different classes"):
        run_import("term,estimate\nintercept,1\nage,1\n", classes="yes,Yes")


def make_trial(row_count=300):
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"dose": rng.uniform(1, 30, row_count), "arm": rng.choice(["a", "b"], row_count)})
    return table.assign(site=rng.choice(["u", "v"], row_count), y=rng.integers(2, size=row_count))


@pytest.mark.parametrize(
    ("formula", "fields"),
    [
        ("np.log(dose) * arm", ["arm", "dose"]),
        ("np.log1p(dose)", ["dose"]),
        ("arm + arm:site + dose", ["arm", "site", "dose"]),
        ("C(arm):dose", ["arm", "dose"]),
    ],
)
def test_logarithms_and_nested_terms_take_the_raw_columns(formula, fields):
    table = make_trial()
    fitted = smf.logit(f"y ~ {formula}", table).fit(disp=0)
    model = run_import("term,estimate\n" + fitted.params.to_csv(header=False))
    assert [feature.name for feature in model.features] == fields
    np.testing.assert_allclose(LogitserveClassifier(model).predict_proba(table)[:, 1], fitted.predict(table), atol=1e-9)


@pytest.mark.parametrize("term", ["sqrt(dose)", "log_dose", "dose,1\nlog(dose)"])
def test_a_raw_column_is_never_suggested_for_a_transformed_term(term):
    source = f"term,estimate\nintercept,1\n{term},1\n".encode()
    model = logitserve.import_coefficients(source, classes="0,1", notify=lambda note: None)
    with pytest.raises(InputError, match="has no column for") as caught:
        model.predict(make_trial()[["dose"]])
    assert "map=" not in str(caught.value) and "compute" in str(caught.value)


@pytest.mark.parametrize("columns", [["std.error", "statistic"], ["conf.low", "conf.high"]])
@pytest.mark.parametrize("exponentiate", [False, True])
def test_statistics_or_intervals_tell_odds_ratios_from_log_odds(columns, exponentiate):
    log_odds, errors = np.array([1.4, 0.6, 0.9]), np.array([0.3, 0.2, 0.25])
    scale = np.exp if exponentiate else np.array
    tidy = {"term": ["(Intercept)", "age", "bmi"], "estimate": scale(log_odds), "std.error": errors}
    tidy |= {"statistic": log_odds / errors, "conf.low": scale(log_odds - 1.9 * errors)}
    tidy["conf.high"] = scale(log_odds + 2 * errors)  # R's profile intervals are not quite symmetric.
    model = run_import(pd.DataFrame(tidy)[["term", "estimate", *columns]].round(3).to_csv(index=False))
    assert model.weights[0] == pytest.approx(log_odds, abs=1e-3)


def test_levels_as_r_writes_them_are_found_in_the_data():
    source = b"term,estimate\n(Intercept),-1\nplanMonthly,0.5\nfactor(cyl)6,2\nsexmale,0.25\nplanCost,0.1\n"
    with pytest.raises(InputError, match=r'"planMonthly" may be a level.*data='):
        logitserve.import_coefficients(source, classes="0,1")
    data = pl.DataFrame({"plan": ["Monthly", "Annual"], "cyl": [4, 6], "sex": ["male", "f"], "planCost": [0, 10]})
    model = logitserve.import_coefficients(source, data, classes="0,1", notify=lambda note: None)
    assert model.predict(data)["probability_1"].to_list() == pytest.approx(1 / (1 + np.exp([0.25, -2])))
    with pytest.raises(InputError, match=r'plan has no level "\.L"'):
        logitserve.import_coefficients(source.replace(b"Monthly", b".L"), data, classes="0,1")
