import io
import pickletools

import joblib
import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.metrics import get_scorer, roc_auc_score

from logitserve import load_model, train
from logitserve.exceptions import InputError
from logitserve.interop.estimator import dump_estimator
from logitserve.store.versions import Store, get_bundled_directory
from tests.support.commands import CHURN
from tests.support.samples import make_binary_table


def load_bundled_estimator(name):
    return joblib.load(Store.from_directory(get_bundled_directory()).load(name).directory / "estimator.joblib")


@pytest.mark.parametrize("name", ["exam", "tumor", "churn"])
def test_the_stored_estimator_predicts_like_the_model(store, name, request):
    path = CHURN if name == "churn" else request.config.rootpath / f"training/data/{name}.csv"
    stored = Store.from_directory(store).load(name)
    estimator = joblib.load(stored.directory / "estimator.joblib")
    expected = load_model(name, models_directory=store).predict(path)
    probabilities = expected[[f"probability_{label}" for label in estimator.classes_]].to_numpy()
    for table in (pd.read_csv(path).iloc[:, ::-1], pl.read_csv(path, infer_schema=False)[:, ::-1]):
        np.testing.assert_array_equal(estimator.predict_proba(table), probabilities)
        assert estimator.predict(table).tolist() == expected["prediction"].to_list()


def test_every_bundled_estimator_holds_its_own_version():
    store = Store.from_directory(get_bundled_directory())
    for stored in [*store.load_versions("exam"), *store.load_versions("tumor")]:
        assert joblib.load(stored.directory / "estimator.joblib").artifact == stored.model


def test_an_array_has_the_features_in_order():
    estimator = load_bundled_estimator("exam")
    expected = estimator.predict_proba(pl.DataFrame({"mark2": [90], "mark1": [50]}))
    assert estimator.feature_names_in_.tolist() == ["mark1", "mark2"]
    for rows in (np.array([[50.0, 90.0]]), [[50, 90]], pd.DataFrame([[50, 90]])):
        np.testing.assert_array_equal(estimator.predict_proba(rows), expected)


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        (pd.DataFrame({"mark1": [True], "mark2": [50]}), "mark1"),
        ([[50, 50], [50, True]], "row 2: mark2"),
        (np.array([[np.nan, 50]]), "mark1"),
        (np.ones((1, 3)), "one column for each"),
        (pl.DataFrame({"mark1": [50]}), "no column for: mark2"),
    ],
)
def test_an_invalid_row_is_an_error(rows, cause):
    with pytest.raises(InputError, match=cause):
        load_bundled_estimator("exam").predict(rows)


def test_the_file_holds_no_object_of_a_library_and_applies_the_threshold():
    model = Store.from_directory(get_bundled_directory()).load("exam").model.model_copy(update={"threshold": 0.95})
    content = dump_estimator(model)
    texts = [argument for _, argument, _ in pickletools.genops(content) if isinstance(argument, str)]
    assert texts == ["logitserve.interop.estimator", "load_estimator", model.model_dump_json()]
    estimator, rows = joblib.load(io.BytesIO(content)), np.linspace([40, 40], [99, 99], 50)
    labels = estimator.classes_[(estimator.predict_proba(rows)[:, 1] >= 0.95).astype(int)]
    assert estimator.predict(rows).tolist() == labels.tolist() != load_bundled_estimator("exam").predict(rows).tolist()
    assert get_scorer("roc_auc")(estimator, rows, labels) == roc_auc_score(labels, labels == estimator.classes_[1])


@pytest.mark.parametrize("labels", [(0, 1), (False, True), ("0", "1"), (1.0, 2.0)], ids=str)
def test_the_classes_have_the_type_of_the_training_labels(labels):
    table = make_binary_table()
    table["y"] = np.array(labels)[table.y]
    estimator = train(table, target="y", positive=labels[1], terms="linear", notify=list).estimator
    assert estimator.classes_.tolist() == list(labels)
    assert estimator.score(table, table.y) == (estimator.predict(table) == table.y).mean() > 0.7
