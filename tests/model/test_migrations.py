"""`formats/N` holds stores in format N, with the predictions of the release that wrote them."""

import json
from pathlib import Path

import numpy as np
import pytest

from logitserve.model.artifact import FORMAT_VERSION
from logitserve.model.encoding import Encoder
from logitserve.model.predictor import Predictor
from logitserve.store.versions import Store, get_bundled_directory
from tests.model.random_models import make_values

FORMATS = Path(__file__).parent / "formats"
FORMAT_1_MODELS = [
    (FORMATS / "1", "awkward", None),
    (FORMATS / "1", "churn", None),
    (get_bundled_directory(), "tumor", "16257df6f25f"),
]


@pytest.mark.parametrize("directory", sorted(FORMATS.iterdir()), ids=lambda path: path.name)
def test_models_of_every_format_keep_their_version_and_predictions(directory):
    for name, expected in json.loads((directory / "predictions.json").read_text()).items():
        stored = Store.from_directory(directory).load(name)
        assert stored.version == (directory / name / "current").read_text().strip()
        assert stored.model.format_version == FORMAT_VERSION
        predictions = Predictor(stored.model).predict(np.array(expected["values"], dtype=float))
        np.testing.assert_allclose(predictions.probabilities, expected["probabilities"], rtol=1e-12)
        np.testing.assert_allclose(predictions.intervals, expected["bounds"], rtol=1e-10)


def assert_contained(old, new):
    if isinstance(old, dict):
        for key, value in old.items():
            assert_contained(value, new[key])
    elif isinstance(old, list):
        for pair in zip(old, new, strict=True):
            assert_contained(*pair)
    else:
        assert old == new


def build_format_1_design(document, values):
    """As release 0.1.0 defines it: (x − centre) / scale for each term, after each fill."""
    features = {
        feature["name"]: (feature, column) for feature, column in zip(document["features"], values.T, strict=True)
    }
    terms, fills, columns = document["encoding"]["terms"], document["encoding"]["fills"], [np.ones(len(values))]
    for term in terms:
        feature, column = features[term["field"]]
        if term["kind"] == "level":
            column = column == feature["levels"].index(term["level"])
        columns.append(np.isnan(column) if term["kind"] == "missing" else column)
    design = np.column_stack(columns)
    indices = [1 + [term["field"] for term in terms].index(fill["field"]) for fill in fills]
    is_missing, at_means = np.isnan(design), design.copy()
    for index, fill in zip(indices, fills, strict=True):
        at_means[is_missing[:, index], index] = fill["mean"]
    for index, fill in zip(indices, fills, strict=True):
        design[is_missing[:, index], index] = at_means[is_missing[:, index]] @ fill["weights"]
    return (design - [0, *(term["centre"] for term in terms)]) / [1, *(term["scale"] for term in terms)]


@pytest.mark.parametrize(("directory", "name", "version"), FORMAT_1_MODELS)
def test_nothing_that_format_1_stored_is_lost(directory, name, version):
    stored = Store.from_directory(directory).load(name, version)
    old, model = json.loads((stored.directory / "model.json").read_text()), stored.model
    new = model.model_dump(mode="json")
    rewritten = {"format_version", "encoding", "weights", "covariance", "spreads"}
    assert old["format_version"] == 1
    assert_contained({key: value for key, value in old.items() if key not in rewritten}, new)
    assert_contained(old["spreads"], new["histograms"])
    for fill, imputer in zip(old["encoding"]["fills"], new["encoding"]["imputers"], strict=True):
        assert_contained({key: value for key, value in fill.items() if key != "weights"}, imputer)

    values = make_values(model.features, 60, seed=0)
    old_design, identity = build_format_1_design(old, values), np.eye(len(model.weights))
    design = Encoder(model.features, model.encoding).encode(values).to_dense()
    np.testing.assert_allclose(
        design @ np.transpose(model.weights), old_design @ np.transpose(old["weights"]), atol=1e-11
    )
    before, after = np.kron(identity, old_design), np.kron(identity, design)
    np.testing.assert_allclose(
        after @ model.covariance.to_matrix() @ after.T, before @ old["covariance"] @ before.T, atol=1e-11
    )
    np.testing.assert_allclose(np.dot(model.weights, model.encoding.means), np.array(old["weights"])[:, 0], atol=1e-12)
