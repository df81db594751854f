import warnings

import imblearn.pipeline
import joblib
import numpy as np
import pandas as pd
import polars as pl
import pytest
import skops.io
import statsmodels.api as sm
from imblearn.over_sampling import SMOTE
from sklearn.compose import ColumnTransformer, make_column_selector, make_column_transformer
from sklearn.decomposition import PCA
from sklearn.ensemble import RandomForestClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, LogisticRegressionCV
from sklearn.metrics import f1_score, make_scorer
from sklearn.model_selection import FixedThresholdClassifier, GridSearchCV, TunedThresholdClassifierCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import (
    FunctionTransformer,
    KBinsDiscretizer,
    MaxAbsScaler,
    MinMaxScaler,
    OneHotEncoder,
    OrdinalEncoder,
    PolynomialFeatures,
    RobustScaler,
    SplineTransformer,
    StandardScaler,
)

from logitserve.exceptions import InputError
from logitserve.interop.classifier import LogitserveClassifier
from logitserve.interop.options import ImportOptions
from logitserve.interop.pipelines.conversion import import_pipeline
from logitserve.messages import Message
from logitserve.model.artifact import ModelArtifact
from logitserve.model.coefficients import compute_coefficients
from logitserve.tables.options import ReadOptions

NUMBERS, CATEGORIES = ["Age", "income"], ["Region", "floor"]


def make_table(seed, row_count=200, *, class_count=2, has_missing=False):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(
        {
            "Age": rng.integers(18, 80, row_count).astype(float),
            "Region": rng.choice(["north", "South", "it's", "rare"], row_count, p=[0.4, 0.3, 0.26, 0.04]),
            "income": rng.lognormal(3, 0.5, row_count),
            "floor": rng.integers(1, 4, row_count),
            "member": rng.random(row_count) < 0.4,
        }
    )
    score = (table["Age"] - 50) / 20 + (table["Region"] == "north") + rng.logistic(size=row_count)
    table["y"] = np.array(["a", "b", "c"])[pd.qcut(score, class_count, labels=False)]
    for column in [*NUMBERS, "Region"] * has_missing:
        table.loc[rng.random(row_count) < 0.1, column] = np.nan
    return table


def make_random_pipeline(rng, *, has_missing):
    def pick(*choices):
        return choices[rng.integers(len(choices))]

    def pick_scaler():
        clip = pick(False, True)
        return pick(
            StandardScaler(with_mean=clip), MinMaxScaler(clip=clip), MaxAbsScaler(clip=clip), RobustScaler(), None
        )

    def make_number_steps():
        imputer = SimpleImputer(strategy=pick("mean", "median", "constant"), add_indicator=pick(False, True))
        spline = SplineTransformer(
            n_knots=pick(4, 5),
            degree=pick(1, 2, 3),
            knots=pick("uniform", "quantile"),
            extrapolation=pick("constant", "linear", "continue", "periodic"),
            include_bias=pick(False, True),
        )
        bins = KBinsDiscretizer(3, encode=pick("onehot-dense", "ordinal"), strategy=pick("uniform", "quantile"))
        first_steps = pick([imputer, pick_scaler()], [pick_scaler(), imputer]) if has_missing else [pick_scaler()]
        return make_pipeline(*first_steps, pick(None, spline, bins), "passthrough")

    one_hot = OneHotEncoder(
        drop=pick(None, "first"),
        handle_unknown=pick("error", "ignore", "infrequent_if_exist"),
        min_frequency=pick(None, 20),
        sparse_output=pick(False, True),
    )
    ordinal = OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=-1, encoded_missing_value=-2)
    imputer = pick(None, SimpleImputer(strategy="most_frequent"), SimpleImputer(strategy="constant", fill_value="none"))
    columns = make_column_transformer(
        (make_number_steps(), pick(["Age"], [0])),
        (make_number_steps(), pick(["income"], NUMBERS, slice(2, 3))),
        (make_pipeline(imputer, pick(one_hot, ordinal)), ["Region"]),
        (pick(OneHotEncoder(), "drop", "passthrough"), ["floor"]),
        remainder=pick("drop", "passthrough"),
    )
    products = pick(None, None, PolynomialFeatures(interaction_only=pick(False, True)))
    return make_pipeline(columns, products, MaxAbsScaler(), LogisticRegression(max_iter=20))


def fit_quietly(pipeline, table, columns=slice(None, "member")):
    """A fit that stops early, or a step that drops a bin, must be imported all the same."""
    with warnings.catch_warnings(record=True, action="always"):
        return pipeline.fit(table.loc[:, columns], table["y"])


def run_import(pipeline, table, notes=None, **options):
    notify = (lambda note: None) if notes is None else notes.append
    model = import_pipeline(
        "imported", pipeline, table, ImportOptions(**{"target": "y"} | options), ReadOptions(), notify
    )
    return ModelArtifact.model_validate_json(model.model_dump_json())


def make_usual_pipeline(classifier=None):
    numbers = make_pipeline(SimpleImputer(), StandardScaler(), SplineTransformer(n_knots=3))
    columns = ColumnTransformer(
        [
            ("numbers", numbers, make_column_selector(pattern="Age|income")),
            ("categories", OneHotEncoder(handle_unknown="ignore"), CATEGORIES),
        ]
    )
    return make_pipeline(columns, classifier or LogisticRegression(solver="newton-cholesky"))


@pytest.mark.parametrize("seed", [*range(8), 43, 76])
def test_random_pipelines_give_scikit_learns_probabilities_on_new_rows(seed):
    settings = {"class_count": 2 + seed % 3 // 2, "has_missing": seed % 2 == 0}
    table, new_rows = make_table(seed, **settings), make_table(seed + 1000, **settings).drop(columns="y")
    new_rows["income"] *= 1.2
    pipeline = fit_quietly(make_random_pipeline(np.random.default_rng(seed), has_missing=seed % 2 == 0), table)
    model = run_import(pipeline, table, target=None)
    with warnings.catch_warnings(record=True, action="always"):
        expected = pipeline.predict_proba(new_rows)
    np.testing.assert_allclose(LogitserveClassifier(model).predict_proba(new_rows), expected, atol=1e-9, rtol=0)


@pytest.mark.parametrize(
    "step",
    [
        KBinsDiscretizer(),
        *(
            SplineTransformer(knots="quantile", extrapolation=each)
            for each in ("constant", "linear", "continue", "error")
        ),
    ],
)
def test_repeated_knots_keep_their_jumps(step):
    table = make_table(5).assign(
        Age=lambda rows: rows["Age"].clip(upper=40), income=lambda rows: rows["income"].clip(20)
    )
    pipeline = fit_quietly(make_pipeline(StandardScaler(), step, LogisticRegression()), table, NUMBERS)
    rows = pd.DataFrame({"Age": [39.999, 40], "income": [20, 20.001]})
    actual = LogitserveClassifier(run_import(pipeline, table)).predict_proba(rows)
    np.testing.assert_allclose(actual, pipeline.predict_proba(rows), atol=1e-9, rtol=0)


def test_the_schema_is_what_the_pipeline_accepts():
    table = make_table(0, has_missing=True)
    model = run_import(fit_quietly(make_usual_pipeline(), table), pl.from_pandas(table))
    summary = [(f.name, f.type, f.nullable, getattr(f, "pooled", None)) for f in model.features]
    assert summary == [
        ("age", "number", True, None),
        ("region", "category", True, True),
        ("income", "number", True, None),
        ("floor", "category", True, True),
    ]
    assert model.features[0].training_range == (table["Age"].min(), table["Age"].max())
    assert (model.metrics, model.training, model.reference_row_count) == ({}, None, 200)
    assert set(model.histograms) == {"age", "region", "income", "floor"}


@pytest.mark.parametrize("class_count", [2, 3])
def test_intervals_on_the_training_table_are_statsmodels(class_count):
    table = make_table(1, 500, class_count=class_count)
    classifier = LogisticRegression(alpha=0, solver="newton-cholesky", tol=1e-10)
    model = run_import(fit_quietly(make_pipeline(StandardScaler(), classifier), table, NUMBERS), table)
    expected = sm.MNLogit(table["y"], sm.add_constant(table[NUMBERS])).fit(disp=0)
    actual = np.array([(each.estimate, each.standard_error) for each in compute_coefficients(model)])
    np.testing.assert_allclose(
        actual.T, [expected.params.T.to_numpy().ravel(), expected.bse.T.to_numpy().ravel()], rtol=1e-6
    )


@pytest.mark.parametrize(
    ("classifier", "seed", "reason"),
    [
        (LogisticRegression(alpha=5), 0, None),
        (LogisticRegressionCV(alphas=[0.5, 3], cv=2, scoring="neg_log_loss", use_legacy_attributes=False), 0, None),
        (LogisticRegression(solver="liblinear"), 0, None),
        (LogisticRegression(), 1, "other rows"),
        (LogisticRegression(class_weight="balanced"), 0, "class_weight"),
        (LogisticRegression(l1_ratio=1), 0, "L1"),
    ],
)
def test_intervals_are_given_only_where_they_are_valid(classifier, seed, reason):
    notes = []
    model = run_import(fit_quietly(make_usual_pipeline(classifier), make_table(0)), make_table(seed), notes)
    assert (model.covariance is None) == (reason is not None)
    assert [reason in str(note) for note in notes] == [True] * (reason is not None)


def test_labels_that_were_encoded_before_the_fit_give_a_note_and_no_intervals():
    table, notes = make_table(0), []
    model = run_import(LogisticRegression().fit(table[NUMBERS], table["y"] == "b"), table, notes)
    assert (model.classes, model.covariance) == (["false", "true"], None)
    assert "none of its classes: false, true" in notes[0]


@pytest.mark.parametrize(
    "wrap",
    [
        lambda inner: FixedThresholdClassifier(inner, threshold=0.3),
        lambda inner: FixedThresholdClassifier(inner, threshold=0.3, pos_label="a"),
        lambda inner: make_pipeline(
            inner[0], FixedThresholdClassifier(inner[1], threshold=0.8, response_method="decision_function")
        ),
        lambda inner: TunedThresholdClassifierCV(
            inner, scoring=make_scorer(f1_score, pos_label="a"), cv=2, thresholds=9
        ),
    ],
)
def test_a_threshold_wrapper_keeps_its_predictions(wrap, tmp_path):
    table = make_table(2)
    pipeline = fit_quietly(wrap(make_pipeline(StandardScaler(), LogisticRegression())), table, NUMBERS)
    skops.io.dump(pipeline, tmp_path / "model.skops")
    model = run_import(tmp_path / "model.skops", table)
    assert model.threshold != 0.5
    assert LogitserveClassifier(model).predict(table).tolist() == pipeline.predict(table[NUMBERS]).tolist()


def test_a_search_and_a_frozen_estimator_give_the_pipeline_inside(tmp_path):
    table = make_table(2)
    search = GridSearchCV(make_pipeline(StandardScaler(), LogisticRegression()), {"logisticregression__alpha": [1, 50]})
    estimator = FixedThresholdClassifier(FrozenEstimator(fit_quietly(search, table, NUMBERS)), threshold=0.3)
    skops.io.dump(estimator, tmp_path / "model.skops")
    classifier = LogitserveClassifier(run_import(tmp_path / "model.skops", table))
    np.testing.assert_allclose(classifier.predict_proba(table), search.predict_proba(table[NUMBERS]), atol=1e-9)
    assert classifier.artifact.threshold == 0.3


@pytest.mark.parametrize("dump", [joblib.dump, skops.io.dump])
def test_a_saved_pipeline_is_imported_with_a_csv_file(dump, tmp_path):
    table = make_table(3, has_missing=True)
    pipeline = fit_quietly(make_usual_pipeline(), table)
    dump(pipeline, tmp_path / "model")
    table.to_csv(tmp_path / "rows.csv", index=False)
    model = run_import(tmp_path / "model", tmp_path / "rows.csv")
    assert model.covariance is not None
    np.testing.assert_allclose(
        LogitserveClassifier(model).predict_proba(table), pipeline.predict_proba(table), atol=1e-9
    )


def test_a_pipeline_without_names_takes_the_columns_in_order():
    table, notes = make_table(4), []
    pipeline = make_pipeline(SimpleImputer(missing_values=-9), LogisticRegression()).fit(
        table[NUMBERS].to_numpy(), table["y"]
    )
    model = run_import(pipeline, table[["Age", "y", "income"]], notes)
    rows = np.array([[30.0, 20.0], [-9.0, 20.0]])
    np.testing.assert_allclose(LogitserveClassifier(model).predict_proba(rows), pipeline.predict_proba(rows), atol=1e-9)
    assert "read as: Age, income" in str(notes[0])
    with pytest.raises(InputError, match="2 columns without names"):
        run_import(pipeline, table)


@pytest.mark.parametrize(
    ("steps", "name"),
    [
        ([PCA(), LogisticRegression()], "PCA"),
        ([FunctionTransformer(np.sqrt), LogisticRegression()], "FunctionTransformer"),
        ([PolynomialFeatures(3), LogisticRegression()], "PolynomialFeatures"),
        ([PolynomialFeatures(), SplineTransformer(), LogisticRegression()], "SplineTransformer"),
        ([RandomForestClassifier(2)], "RandomForestClassifier"),
    ],
)
def test_any_other_step_is_rejected_by_name(steps, name):
    with pytest.raises(InputError, match=r"Supported steps: .*OneHotEncoder") as caught:
        run_import(fit_quietly(make_pipeline(*steps), make_table(0), NUMBERS), make_table(0))
    assert caught.value.problems[0].context == {"step": name}


def test_an_import_that_differs_from_the_pipeline_is_rejected():
    pipeline = fit_quietly(make_pipeline(StandardScaler(), LogisticRegression()), make_table(0), NUMBERS)
    transform = pipeline[0].transform
    pipeline[0].transform = lambda rows: np.tanh(transform(rows))
    with pytest.raises(InputError) as caught:
        run_import(pipeline, make_table(0))
    assert caught.value.problems[0].type == "conversion_mismatch"


def test_a_file_that_holds_no_fitted_pipeline_is_an_input_error(tmp_path):
    path = tmp_path / "model"
    for write, cause in [
        (lambda: path.write_text("a,b\n1,2\n"), "cannot be loaded"),
        (lambda: joblib.dump(LogisticRegression(), path), "not fitted"),
        (lambda: joblib.dump({"model": 1}, path), "dict is not supported"),
        (lambda: skops.io.dump(FunctionTransformer(warnings.warn), path), "warn"),
    ]:
        write()
        with pytest.raises(InputError, match=cause):
            run_import(path, make_table(0))


@pytest.mark.parametrize(
    "steps",
    [
        [SimpleImputer(add_indicator=False), FunctionTransformer(np.log), StandardScaler()],
        [FunctionTransformer(np.log1p), SimpleImputer(add_indicator=True), PolynomialFeatures()],
        [SimpleImputer(), FunctionTransformer(np.log), MinMaxScaler(), SplineTransformer(n_knots=3)],
        [SimpleImputer(), FunctionTransformer(np.log1p), KBinsDiscretizer(3)],
    ],
)
def test_a_logarithm_becomes_the_transform_of_its_field(steps, tmp_path):
    table, new_rows = make_table(0, has_missing=True), make_table(1, has_missing=True)[NUMBERS] * 1.1
    pipeline = fit_quietly(make_pipeline(*steps, LogisticRegression(max_iter=20)), table, NUMBERS)
    skops.io.dump(pipeline, tmp_path / "model.skops")
    model = run_import(tmp_path / "model.skops", table)
    assert all(feature.transform for feature in model.features)
    np.testing.assert_allclose(
        LogitserveClassifier(model).predict_proba(new_rows), pipeline.predict_proba(new_rows), atol=1e-9
    )


def test_a_column_with_and_without_its_logarithm_is_rejected():
    columns = make_column_transformer((FunctionTransformer(np.log), ["Age"]), (StandardScaler(), ["Age"]))
    with pytest.raises(InputError, match="Age both with and without log"):
        run_import(fit_quietly(make_pipeline(columns, LogisticRegression()), make_table(0)), make_table(0))


def test_an_imbalanced_learn_pipeline_is_imported_with_a_note_on_calibration():
    table, notes = make_table(0), []
    pipeline = imblearn.pipeline.make_pipeline(StandardScaler(), SMOTE(random_state=0), LogisticRegression())
    model = run_import(fit_quietly(pipeline, table[:150], NUMBERS), table, notes)
    np.testing.assert_allclose(LogitserveClassifier(model).predict_proba(table), pipeline.predict_proba(table[NUMBERS]))
    assert any("SMOTE" in str(Message(note)) and "recalibrate" in str(Message(note)) for note in notes)


def test_a_pickle_from_an_incompatible_release_names_both_releases(tmp_path, monkeypatch):
    pipeline = fit_quietly(make_pipeline(StandardScaler(), LogisticRegression()), make_table(0), NUMBERS)
    del pipeline[0].with_mean
    with monkeypatch.context() as patch:
        patch.setattr("sklearn.base.__version__", "0.24.2")
        joblib.dump(pipeline, tmp_path / "model")
    with pytest.raises(InputError, match=r"saved by scikit-learn 0\.24\.2, and logitserve has .* Fit and save it"):
        run_import(tmp_path / "model", make_table(0))
