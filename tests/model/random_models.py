"""Seeded random models with every type of term, and a plain evaluation of them that shares no code with the encoder."""

from datetime import UTC, datetime, timedelta
from itertools import combinations, combinations_with_replacement

import numpy as np
from scipy.interpolate import BPoly

from logitserve.model.artifact import Covariance, ModelArtifact
from logitserve.model.derived import DaysBetween, Hour, Month, Weekday
from logitserve.model.encoding import Encoding, Imputer, make_regressor_terms
from logitserve.model.examples import choose_example
from logitserve.model.features import Category, Date, Number
from logitserve.model.terms import Interaction, Levels, Linear, MissingIndicator, SpecialCodes, Spline, Steps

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


def extend_feature(rng, feature):
    """With what format 3 added: dates, special codes, transforms, and unseen levels that are read as missing."""
    if rng.random() < 0.3:
        has_offset, has_time = rng.random() < 0.3, rng.random() < 0.6
        common = {"name": feature.name, "label": feature.label, "nullable": feature.nullable}
        return Date(**common, has_offset=has_offset, has_time=has_time or has_offset)
    if isinstance(feature, Category):
        return feature.model_copy(update={"unseen_as_missing": feature.nullable and not feature.pooled})
    transform = rng.choice([None, "log", "log1p"])
    training_range = (0.1, 3) if transform else feature.training_range
    special = [-7.0, 0.0][: rng.integers(3)]
    return feature.model_copy(update={"transform": transform, "special": special, "training_range": training_range})


def list_derived(features):
    dates = [feature for feature in features if isinstance(feature, Date)]
    spans = [DaysBetween.from_dates(*pair) for pair in combinations(dates, 2)]
    numbers = [each.model_copy(update={"training_range": (-3, 3)}) for each in (*map(Hour.from_date, dates), *spans)]
    return [*map(Weekday.from_date, dates), *map(Month.from_date, dates), *numbers]


def make_margin(rng, feature, *, is_extended=False):
    if isinstance(feature, Category):
        return Levels.from_feature(feature)
    if is_extended and feature.transform is None and rng.random() < 0.5:
        return Steps(field=feature.name, cuts=np.sort(rng.choice(np.arange(-2.5, 3, 0.5), rng.integers(4), False)))
    if feature.sources:
        return Linear(field=feature.name, scale=10, clip=(-20, 20))
    if rng.random() < 0.4:
        clip = (-2.0, 2.5) if rng.random() < 0.3 else None
        return Linear(field=feature.name, centre=rng.normal(), scale=rng.uniform(1, 3), clip=clip)
    knots = (-3.0, *np.sort(rng.choice(np.arange(-2.5, 3, 0.5), rng.integers(0, 5), replace=False)), 3.0)
    extrapolation = rng.choice(["constant", "constant", "polynomial", "periodic"])
    return Spline(field=feature.name, knots=knots, degree=rng.choice([0, 1, 1, 1, 3]), extrapolation=extrapolation)


def make_model(seed, *, class_count=None, names=None, is_extended=False):
    rng = np.random.default_rng(seed)
    class_count = class_count or int(rng.choice([2, 2, 3, 4]))
    features = [make_feature(rng, name) for name in names or [f"x{i}" for i in range(rng.integers(1, 6))]]
    features = [extend_feature(rng, feature) for feature in features] if is_extended else features
    derived = list_derived(features)
    variables = [each for each in (*features, *derived) if not isinstance(each, Date)]
    numbers = [each for each in variables if isinstance(each, Number)]
    terms = [make_margin(rng, each, is_extended=is_extended) for each in variables]
    terms += [MissingIndicator(field=each.name) for each in numbers if each.nullable and rng.random() < 0.5]
    terms += [SpecialCodes(field=each.name, codes=each.special) for each in numbers if each.special]
    for pair in combinations_with_replacement(variables[:6], 2):
        if rng.random() < 0.2:
            first, second = (make_margin(rng, each, is_extended=is_extended) for each in pair)
            terms.append(Interaction(first=first, second=second))
    regressor_count = Encoding(terms=make_regressor_terms(features)).column_count
    imputers = [
        Imputer(
            field=each.name, mean=rng.normal(), weights=rng.normal(0, 0.3, regressor_count * rng.integers(2)).tolist()
        )
        for each in numbers
        if each.nullable or each.special
    ]
    clips = {each.name: (-1.0, 1.0) for each in numbers[::2] if is_extended}
    encoding = Encoding(terms=terms, imputers=imputers, derived=derived, regressor_clips=clips)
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


def replace_terms(features, terms, **changes):
    encoding = Encoding(terms=terms, imputers=changes.pop("imputers", []))
    parts = {"features": features, "encoding": encoding, "weights": [[0.1] * encoding.column_count], "covariance": None}
    return ModelArtifact.model_validate(dict(make_model(0, class_count=2)) | parts | changes)


def make_values(features, row_count, seed):
    """A third of the numbers are multiples of 0.5, as the knots are."""
    rng, columns = np.random.default_rng(seed), []
    for feature in features:
        if isinstance(feature, Category):
            column = rng.integers(0, feature.level_count + feature.unseen_as_missing, row_count).astype(float)
        elif isinstance(feature, Date):  # A third are near 29 February 2000, and the others span four centuries.
            column = rng.integers(-6 * 10**9, 6 * 10**9, row_count).astype(float)
            column[::3] = 951_782_400 + rng.integers(-3 * 86_400, 3 * 86_400, len(column[::3]))
        else:
            column = rng.uniform(-3.4, 3.4, row_count)
            column[::3] = np.round(2 * column[::3]) / 2
            column = np.abs(column) + 0.01 if feature.transform else column
            column[1::4] = np.resize(feature.special or column[1::4], len(column[1::4]))
        columns.append(np.where(feature.nullable & (rng.random(row_count) < 0.2), np.nan, column))
    return np.column_stack(columns)


def build_design(features, encoding, values):
    given = {feature.name: column for feature, column in zip(features, values.T, strict=True)}
    given |= {
        each.name: np.array([derive_value(each, row) for row in zip(*map(given.get, each.sources), strict=True)])
        for each in encoding.derived
    }
    scaled = dict(given)
    for number in (feature for feature in features if isinstance(feature, Number)):
        column = np.where(np.isin(given[number.name], number.special), np.nan, given[number.name])
        scaled[number.name] = getattr(np, number.transform)(column) if number.transform else column
    at_means = scaled | {each.field: np.nan_to_num(scaled[each.field], nan=each.mean) for each in encoding.imputers}
    regressors = evaluate_terms(make_regressor_terms(features, encoding.regressor_clips), given, at_means, len(values))
    imputed = at_means | {
        each.field: np.where(np.isnan(given[each.field]), regressors @ each.weights, at_means[each.field])
        for each in encoding.imputers
        if each.weights
    }
    return evaluate_terms(encoding.terms, given, imputed, len(values))


def derive_value(variable, seconds):
    if np.isnan(seconds).any():
        return np.nan
    first, *others = (datetime(1970, 1, 1) + timedelta(seconds=each) for each in seconds)
    if not others:
        return {"weekday": first.weekday(), "month": first.month - 1, "hour": first.hour}[variable.part]
    return (others[0].date() - first.date() if variable.whole else others[0] - first) / timedelta(days=1)


def evaluate_terms(terms, given, imputed, row_count):
    blocks = []
    for term in terms:
        first, *second = (evaluate_margin(m, given[m.field], imputed[m.field]) for m in term.margins)
        blocks.append(np.array([np.kron(a, b) for a, b in zip(first, second[0], strict=True)]) if second else first)
    return np.hstack([np.ones((row_count, 1)), *blocks])


def evaluate_margin(margin, given, x):
    match margin:
        case MissingIndicator():
            return np.isnan(given)[:, None].astype(float)
        case Levels():
            return np.eye(margin.column_count)[np.nan_to_num(given, nan=-1).astype(int)]
        case SpecialCodes():
            return (given[:, None] == margin.codes).astype(float)
        case Steps():
            return np.eye(margin.column_count)[np.digitize(x, margin.cuts)]
        case Linear():
            return ((np.clip(x, *margin.clip or (None, None)) - margin.centre) / margin.scale)[:, None]
    segment_count, step = len(margin.knots) - 1, max(margin.degree, 1)
    columns = np.arange(margin.degree + 1)[:, None] + step * np.arange(segment_count)
    curve = BPoly(np.eye(margin.column_count)[columns], margin.knots)
    if margin.extrapolation == "constant":
        return curve(np.clip(x, margin.knots[0], margin.knots[-1]))
    return curve(x, extrapolate="periodic" if margin.extrapolation == "periodic" else True)
