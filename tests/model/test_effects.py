from itertools import product

import numpy as np
import pytest

from logitserve.model.effects import compute_effects
from logitserve.model.encoding import Imputer
from logitserve.model.features import Category
from logitserve.model.terms import list_level_names
from logitserve.store.versions import Store
from tests.model.random_models import build_design, make_model, make_values


def encode_value(feature, value):
    if value is None:
        return np.nan
    return list_level_names(feature).index(value) if isinstance(feature, Category) else float(value)


@pytest.mark.parametrize("seed", range(30))
def test_effects_and_their_bands_equal_those_of_the_dense_design(seed):
    model = make_model(seed, is_extended=seed >= 20)
    names, variables = list(model.variables), list(model.variables.values())
    imputers = [Imputer(field=each.field, mean=each.mean) for each in model.encoding.imputers]
    encoding = model.encoding.model_copy(update={"imputers": imputers, "derived": []})
    effects = compute_effects(model)
    assert {frozenset(effect.fields) for effect in effects} == {frozenset(term.fields) for term in encoding.terms}
    for effect in effects:
        grid = list(product(*effect.values))
        values = make_values(variables, len(grid), seed)
        for field, axis in zip(effect.fields, zip(*grid, strict=True), strict=True):
            index = names.index(field)
            values[:, index] = [encode_value(variables[index], value) for value in axis]
        is_own = [False, *(set(t.fields) == set(effect.fields) for t in encoding.terms for _ in range(t.column_count))]
        centred = (build_design(variables, encoding, values) - encoding.means) * is_own
        design = np.kron(np.eye(len(model.weights))[model.classes.index(effect.class_) - 1], centred)
        margins = 1.959963984540054 * np.sqrt(np.diag(design @ model.covariance.to_matrix() @ design.T))
        np.testing.assert_allclose(effect.log_odds, design @ np.ravel(model.weights), atol=1e-10)
        np.testing.assert_allclose(np.subtract(effect.high, effect.log_odds), margins, atol=1e-7)
        np.testing.assert_allclose(np.subtract(effect.log_odds, effect.low), margins, atol=1e-7)


def test_importance_is_the_standard_deviation_of_a_straight_line(request):
    model = Store.from_directory(request.config.rootpath / "models").load("exam").model
    marks = np.loadtxt(request.config.rootpath / "training/data/exam.csv", delimiter=",", skiprows=1, usecols=(0, 1))
    effects = compute_effects(model)
    assert effects[0].importance > effects[1].importance
    for effect in effects:
        column = marks[:, ["mark1", "mark2"].index(effect.term)]
        assert effect.is_linear
        assert effect.importance == pytest.approx(np.interp(column, effect.values[0], effect.log_odds).std())


def test_a_model_without_a_covariance_has_no_bands():
    effects = compute_effects(make_model(1).model_copy(update={"covariance": None}))
    assert {(effect.low, effect.high) for effect in effects} == {(None, None)}
