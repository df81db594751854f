import numpy as np
import pytest

from tests.training.solvers.tables import fit_estimator, list_terms, simulate_table, train_model

SHOPS = np.repeat([f"shop {index}" for index in range(60)], np.arange(70, 10, -1))  # the commonest first
TABLE = simulate_table(len(SHOPS), lambda x: 2 * np.abs(x.a) - 2 + (x.index < 700), number_count=1).assign(shop=SHOPS)


def test_the_commonest_levels_that_fit_are_kept_with_room_for_a_curve_and_the_others_are_pooled():
    model = train_model(TABLE, max_weights=64, reference="shop=shop 50")
    shop = model.artifact.features[-1]
    assert 35 < len(shop.levels) < 50 and shop.pooled and len(model.artifact.weights[0]) <= 65
    assert set(shop.levels) == {f"shop {index}" for index in [*range(len(shop.levels) - 1), 50]}
    assert list_terms(model.artifact.encoding.terms, "spline") == {"a"}
    rows = TABLE.loc[[0, 0, 0]].assign(shop=["shop 58", "shop 59", "new"])
    assert model.predict(rows, notify=list).probability_1.nunique() == 1


@pytest.mark.parametrize(("max_weights", "is_pooled"), [(50, True), (70, False)])
def test_the_estimator_pools_levels_only_if_they_do_not_fit(max_weights, is_pooled):
    estimator = fit_estimator(TABLE, max_weights=max_weights)
    logits = estimator.decision_function(TABLE.drop(columns="y").loc[[0] * 3].assign(shop=SHOPS[[0, -20, -1]]))
    assert logits[0] > logits[1] and (logits[1] == logits[2]) == is_pooled
    assert estimator.weights_.size <= max_weights + 1
