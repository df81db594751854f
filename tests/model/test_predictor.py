import numpy as np
import pytest
from scipy.special import expit, logit, softmax

from logitserve.exceptions import InputError
from logitserve.model.artifact import Covariance
from logitserve.model.encoding import Encoder, Imputer
from logitserve.model.features import MAX_MAGNITUDE, Category, Number
from logitserve.model.predictor import Predictor
from logitserve.model.terms import Interaction, Levels, Linear, Spline
from logitserve.store.versions import Store, get_bundled_directory
from tests.model.random_models import build_design, make_model, make_values, replace_terms

SEEDS = range(37)


def load_predictor(name):
    return Predictor(Store.from_directory(get_bundled_directory()).load(name).model)


@pytest.mark.parametrize("seed", SEEDS)
def test_every_form_of_the_design_is_the_dense_one(seed):
    model = make_model(seed, is_extended=seed >= 25)
    values = make_values(model.features, 40, seed)
    design, expected = (
        Encoder(model.features, model.encoding).encode(values),
        build_design(model.features, model.encoding, values),
    )
    np.testing.assert_allclose(design.to_dense(), expected, atol=1e-11)
    np.testing.assert_allclose(design.to_csr().toarray(), expected, atol=1e-11)


@pytest.mark.parametrize("seed", SEEDS)
def test_probabilities_and_intervals_are_those_of_the_delta_method(seed):
    model = make_model(seed, is_extended=seed >= 25)
    values = make_values(model.features, 20, seed)
    design, weights = build_design(model.features, model.encoding, values), np.ravel(model.weights)

    def compute_probabilities(weights):
        logits = design @ weights.reshape(len(model.weights), -1).T
        return softmax(np.column_stack([np.zeros(len(logits)), logits]), axis=1)

    steps = 1e-5 * np.eye(len(weights))
    gradient = (
        np.array([logit(compute_probabilities(weights + h)) - logit(compute_probabilities(weights - h)) for h in steps])
        / 2e-5
    )
    errors = np.sqrt(np.einsum("arc,ab,brc->rc", gradient, model.covariance.to_matrix(), gradient, optimize=True))
    expected = compute_probabilities(weights)
    intervals = expit(logit(expected)[..., None] + errors[..., None] * [-1.959963984540054, 1.959963984540054])
    predictions = Predictor(model).predict(values)
    np.testing.assert_allclose(predictions.probabilities, expected, atol=1e-12)
    np.testing.assert_allclose(predictions.intervals, intervals[:, bool(model.positive) :].reshape(20, -1), atol=1e-7)


@pytest.mark.parametrize("seed", SEEDS)
def test_a_contribution_is_a_fields_own_terms_and_half_of_its_interactions(seed):
    model = make_model(seed, is_extended=seed >= 25)
    predictor, values = Predictor(model), make_values(model.features, 20, seed)
    predictions = predictor.predict(values)
    explanation, rows = predictor.explain(predictions), np.arange(20)
    weights = np.array([[0] * model.encoding.column_count, *model.weights])
    centred = build_design(model.features, model.encoding, values) - model.encoding.means
    products = centred * (weights[explanation.subject] - weights[explanation.versus])
    terms = list(zip(model.encoding.terms, model.encoding.slices, strict=True))
    sources = {name: variable.sources or (name,) for name, variable in model.variables.items()}

    def compute_share(term, field):
        return np.mean([sources[name].count(field) / len(sources[name]) for name in term.fields])

    expected = [
        sum(products[:, columns].sum(axis=1) * compute_share(term, f.name) for term, columns in terms)
        for f in model.features
    ]
    np.testing.assert_allclose(explanation.contributions.T, expected, atol=1e-10)
    odds = predictions.probabilities[rows, explanation.subject] / predictions.probabilities[rows, explanation.versus]
    np.testing.assert_allclose(explanation.baseline + explanation.contributions.sum(axis=1), np.log(odds), atol=1e-9)


@pytest.mark.parametrize("seed", SEEDS)
def test_any_accepted_row_gets_probabilities_inside_their_intervals(seed):
    model = make_model(seed, is_extended=seed >= 25)
    predictor, values = Predictor(model), make_values(model.features, 60, seed)
    is_number = [isinstance(feature, Number) for feature in model.features]
    magnitudes = np.random.default_rng(seed).choice([1e-300, 1, 1e6, MAX_MAGNITUDE / 4], values.shape)
    is_scaled = is_number & ~np.isnan([f.mask_special(x) for f, x in zip(model.features, values.T, strict=True)]).T
    scaled = np.clip(values * magnitudes, *np.transpose([feature.bounds for feature in model.features]))
    predictions = predictor.predict(np.where(is_scaled, scaled, values))
    np.testing.assert_allclose(predictions.probabilities.sum(axis=1), 1)
    inside = predictions.probabilities[:, -len(predictor.interval_classes) :]
    assert (predictions.intervals[:, 0::2] <= inside + 1e-12).all()
    assert (inside <= predictions.intervals[:, 1::2] + 1e-12).all()
    assert np.isfinite(predictor.explain(predictions).contributions).all()


@pytest.mark.parametrize("seed", SEEDS)
def test_a_row_gets_the_same_numbers_alone_and_in_a_batch_of_many_chunks(seed):
    model = make_model(seed, is_extended=seed >= 25)
    imputers = [imputer.model_copy(update={"residual_variance": 0.3}) for imputer in model.encoding.imputers]
    predictor = Predictor(
        model.model_copy(update={"encoding": model.encoding.model_copy(update={"imputers": imputers})})
    )
    values = make_values(model.features, max(20_000, 2 * predictor._rows_per_chunk + 1) if seed < 6 else 100, seed)
    batch = predictor.predict(np.asfortranarray(values))
    contributions, (warned_rows, warnings) = predictor.explain(batch).contributions, batch.find_warnings()
    assert predictor.predict(values, intervals=False).probabilities.tolist() == batch.probabilities.tolist()
    for rows in (slice(3, 10), slice(5, 42), slice(1, 65)):
        assert predictor.predict(values[rows]).intervals.tolist() == batch.intervals[rows].tolist()
    for row in np.linspace(0, len(values) - 1, 12, dtype=int):
        alone = predictor.predict(values[row : row + 1])
        assert alone.probabilities[0].tolist() == batch.probabilities[row].tolist()
        assert alone.intervals[0].tolist() == batch.intervals[row].tolist()
        assert alone.predicted[0] == batch.predicted[row]
        assert alone.find_warnings()[1].tolist() == warnings[warned_rows == row].tolist()
        assert predictor.explain(alone).contributions[0].tolist() == contributions[row].tolist()


@pytest.mark.parametrize("field_count", [1, 9, 20, 43, 60])
def test_a_row_gets_the_same_interval_at_every_index_of_a_batch(field_count):
    features = [Number(name=f"x{i}", label="") for i in range(field_count)]
    rng = np.random.default_rng(field_count)
    factor = rng.normal(0, 0.05, (field_count + 1, field_count + 1))
    terms = [Linear(field=feature.name) for feature in features]
    predictor = Predictor(replace_terms(features, terms, covariance=Covariance.from_matrix(factor @ factor.T)))
    values = rng.normal(size=(70, field_count))
    assert [predictor.predict(row[None]).intervals[0].tolist() for row in values] == (
        predictor.predict(values).intervals.tolist()
    )


@pytest.mark.parametrize("seed", range(4))
def test_no_rows_give_no_predictions(seed):
    predictor = Predictor(make_model(seed))
    predictions = predictor.predict(np.empty((0, len(predictor.model.features))))
    assert predictions.intervals.shape == (0, 2 * len(predictor.interval_classes))
    assert predictor.explain(predictions).contributions.shape == predictions.values.shape


def test_an_imputed_value_adds_its_residual_variance_to_the_interval():
    predictor = load_predictor("tumor")
    row = np.array([[4, 4, 4, 4, 4, np.nan, 4, 4, 4]])
    imputed, given = predictor.predict(row), predictor.predict(predictor.encoder.impute(row))
    np.testing.assert_allclose(imputed.probabilities, given.probabilities)
    (imputer,), slope = (
        predictor.model.encoding.imputers,
        predictor.weights[0, 6] / predictor.model.encoding.terms[5].scale,
    )
    variances = [(np.ptp(logit(each.intervals)) / 2 / 1.959963984540054) ** 2 for each in (imputed, given)]
    assert variances[0] - variances[1] == pytest.approx(slope**2 * imputer.residual_variance)


def test_each_clipped_pooled_or_missing_value_has_its_warning():
    numbers = [Number(name=name, label=name, nullable=True, training_range=(0, 100)) for name in ("line", "curve")]
    category = Category(name="kind", label="kind", levels=["a", "b"], reference="a", pooled=True, nullable=True)
    terms = [
        Linear(field="line", clip=(0, 50)),
        Spline(field="curve", knots=(0, 9, 100)),
        Levels.from_feature(category),
    ]
    imputers = [Imputer(field=number.name, mean=7) for number in numbers]
    predictor = Predictor(replace_terms([*numbers, category], terms, imputers=imputers))
    predictions = predictor.predict(np.array([[50, 100, 1], [51, 101, 2], [np.nan] * 3]))
    rows, indices = predictions.find_warnings()
    warnings = [predictor.warnings[index] for index in indices]
    assert rows.tolist() == [1, 1, 1, 2, 2, 2]
    assert [each["type"] for each in warnings] == ["out_of_range", "out_of_range", "unseen_level", *["imputed"] * 3]
    assert "(0 to 50)" in warnings[0]["msg"] and "(0 to 100)" in warnings[1]["msg"]
    assert all(each["msg"].startswith(each["field"]) for each in warnings)


@pytest.mark.parametrize(
    ("value", "is_rejected"), [(3, False), (4, False), (8, False), (2.5, True), (0, True), (np.inf, True)]
)
def test_only_the_valid_rows_are_predicted(value, is_rejected):
    """4 marks a missing value, 8 is only outside the training range, and 0 is inside it but below the minimum."""
    count = Number(name="n", label="n", whole=True, minimum=1, training_range=(0, 5), nullable=True, missing=["4"])
    predictor = Predictor(replace_terms([count], [Linear(field="n")], imputers=[Imputer(field="n", mean=2)]))
    predictions, rejected_mask = predictor.predict_valid_rows(np.array([[1.0], [value], [5.0]]))
    expected = [1, 5] if is_rejected else [1, 2 if value == 4 else value, 5]
    np.testing.assert_allclose(predictions.probabilities[:, 1], expit(0.1 + 0.1 * np.array(expected)))
    assert rejected_mask.tolist() == [False, True, False] if is_rejected else rejected_mask is None
    assert predictions.find_warnings()[0].tolist() == ([1] if value in (4, 8) else [])


@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_an_invalid_value_is_an_error_and_never_the_first_class(value):
    with pytest.raises(InputError, match="mark2"):
        load_predictor("exam").predict(np.array([[50, 50], [50, value]]))


@pytest.mark.parametrize(
    ("terms", "changes", "cause"),
    [
        ([Linear(field="other")], {}, "term of other"),
        ([Interaction(first=Linear(field="x"), second=Levels(field="x", level_count=2))], {}, "term of x"),
        ([Linear(field="x")], {"weights": [[1.0]]}, "weights"),
        ([Linear(field="x")], {"covariance": {"lower_triangle": "AAAAAAAAAAA="}}, "covariance"),
        ([Linear(field="x")], {"imputers": [Imputer(field="x", mean=0, weights=[1.0])]}, "imputers"),
    ],
)
def test_an_artifact_whose_parts_do_not_fit_is_rejected(terms, changes, cause):
    with pytest.raises(ValueError, match=cause):
        replace_terms([Number(name="x", label="x")], terms, **changes)
