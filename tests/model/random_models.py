"""Seeded random models with every type of term, and a plain evaluation of them that shares no code with the encoder."""

from datetime import UTC, datetime
from itertools import combinations_with_replacement

import numpy as np
from scipy.interpolate import BPoly

from logitserve.model.artifact import Covariance, ModelArtifact
from logitserve.model.encoding import Encoding, Imputer, make_regressor_terms
from logitserve.model.examples import choose_example
from logitserve.model.features import Category, Number
from logitserve.model.terms import Interaction, Levels, Linear, MissingIndicator, Spline

LEVELS = ["plain", "it's", 'a "quote"', "back\\slash", "100%s", "Größe", "x'); DROP TABLE t; --", "?:1", "AA", "Aa"]


def make_feature(rng, name):
    nullable = bool(rng.random() < 0.4)
    kind = rng.choice(["number", "number", "number", "category", "category", "boolean"])
    if kind == "number":
        return Number(name=name, label=name, nullable=nullable, training_range=(-3, 3))
    if kind == "boolean":
        return Category(
            type="boolean", name=name, label=name, nullable=nullable, levels=["false", "true"], reference="false"
        )
    levels = rng.choice(LEVELS, rng.integers(1, 5), replace=False).tolist()
    pooled = bool(rng.random() < 0.4)
    return Category(name=name, label=name, nullable=nullable, levels=levels, reference=levels[-1], pooled=pooled)


def make_margin(rng, feature):
    if isinstance(feature, Category):
        return Levels.from_feature(feature)
    if rng.random() < 0.4:
        clip = (-2.0, 2.5) if rng.random() < 0.3 else None
        return Linear(field=feature.name, centre=rng.normal(), scale=rng.uniform(1, 3), clip=clip)
    knots = (-3.0, *np.sort(rng.choice(np.arange(-2.5, 3, 0.5), rng.integers(0, 5), replace=False)), 3.0)
    extrapolation = rng.choice(["constant", "constant", "polynomial", "periodic"])
    return Spline(field=feature.name, knots=knots, degree=rng.choice([0, 1, 1, 1, 3]), extrapolation=extrapolation)


def make_model(seed, *, class_count=None, names=None):
    rng = np.random.default_rng(seed)
    class_count = class_count or int(rng.choice([2, 2, 3, 4]))
    features = [make_feature(rng, name) for name in names or [f"x{i}" for i in range(rng.integers(1, 6))]]
    nullable_numbers = [f.name for f in features if isinstance(f, Number) and f.nullable]
    terms = [make_margin(rng, feature) for feature in features]
    terms += [MissingIndicator(field=name) for name in nullable_numbers if rng.random() < 0.5]
    for pair in combinations_with_replacement(features, 2):
        if rng.random() < 0.2:
            terms.append(Interaction(first=make_margin(rng, pair[0]), second=make_margin(rng, pair[1])))
    regressor_count = Encoding(terms=make_regressor_terms(features)).column_count
    imputers = [
        Imputer(field=name, mean=rng.normal(), weights=rng.normal(0, 0.3, regressor_count * rng.integers(2)).tolist())
        for name in nullable_numbers
    ]
    encoding = Encoding(terms=terms, imputers=imputers)
    means = build_design(features, encoding, make_values(features, 50, seed)).mean(axis=0)
    weights = rng.normal(0, 0.5, (class_count - 1, len(means)))
    factor = rng.normal(0, 0.05, (weights.size, 8))
    return ModelArtifact(
        name="random",
        description="",
        trained_at=datetime(2027, 1, 1, tzinfo=UTC),
        target="y",
        classes=(classes := LEVELS[:class_count]),
        spellings=[classes],
        threshold=0.4 if class_count == 2 else None,
        features=features,
        example=choose_example(features, make_values(features, 50, seed)),
        encoding=encoding.model_copy(update={"means": means.tolist()}),
        weights=weights.tolist(),
        covariance=Covariance.from_matrix(factor @ factor.T + 1e-3 * np.eye(weights.size)),
    )


def make_values(features, row_count, seed):
    """A third of the numbers are multiples of 0.5, as the knots are."""
    rng, columns = np.random.default_rng(seed), []
    for feature in features:
        if isinstance(feature, Category):
            column = rng.integers(0, feature.level_count, row_count).astype(float)
        else:
            column = rng.uniform(-3.4, 3.4, row_count)
            column[::3] = np.round(2 * column[::3]) / 2
        columns.append(np.where(feature.nullable & (rng.random(row_count) < 0.2), np.nan, column))
    return np.column_stack(columns)


def build_design(features, encoding, values):
    given = {feature.name: column for feature, column in zip(features, values.T, strict=True)}
    at_means = given | {each.field: np.nan_to_num(given[each.field], nan=each.mean) for each in encoding.imputers}
    regressors = evaluate_terms(make_regressor_terms(features), given, at_means)
    imputed = at_means | {
        each.field: np.where(np.isnan(given[each.field]), regressors @ each.weights, given[each.field])
        for each in encoding.imputers
        if each.weights
    }
    return evaluate_terms(encoding.terms, given, imputed)


def evaluate_terms(terms, given, imputed):
    blocks = []
    for term in terms:
        first, *second = (evaluate_margin(m, given[m.field], imputed[m.field]) for m in term.margins)
        blocks.append(np.array([np.kron(a, b) for a, b in zip(first, second[0], strict=True)]) if second else first)
    return np.hstack([np.ones((len(blocks[0]), 1)), *blocks])


def evaluate_margin(margin, given, x):
    match margin:
        case MissingIndicator():
            return np.isnan(given)[:, None].astype(float)
        case Levels():
            return np.eye(margin.column_count)[np.nan_to_num(given, nan=-1).astype(int)]
        case Linear():
            return ((np.clip(x, *margin.clip or (None, None)) - margin.centre) / margin.scale)[:, None]
    segment_count, step = len(margin.knots) - 1, max(margin.degree, 1)
    columns = np.arange(margin.degree + 1)[:, None] + step * np.arange(segment_count)
    curve = BPoly(np.eye(margin.column_count)[columns], margin.knots)
    if margin.extrapolation == "constant":
        return curve(np.clip(x, margin.knots[0], margin.knots[-1]))
    return curve(x, extrapolate="periodic" if margin.extrapolation == "periodic" else True)
