"""The linear regressions that estimate a missing number from the other fields of its row."""

from collections.abc import Collection, Mapping, Sequence

import numpy as np

from logitserve.model.encoding import Encoder, Encoding, Imputer, list_regressor_names, make_regressor_terms
from logitserve.model.features import Feature, Floats, Integers, Number
from logitserve.model.terms import Linear, MissingIndicator, ModelTerm
from logitserve.optimization.linear_algebra import Cholesky
from logitserve.optimization.matrix import MatrixEncoder
from logitserve.training.data.dataset import Batch
from logitserve.training.solvers.training_set import compute_row_weights

MIN_MISSING_FOR_INDICATOR = 50
_ROWS_PER_REGRESSOR = 10
_RIDGE = 1e-10  # relative; it selects the minimum-norm solution where regressors are collinear


def compute_observed_mean(column: Floats, sample: Batch) -> float:
    """The weighted mean of the values of `column` that are not NaN, or 0 if there are none."""
    row_weights = compute_row_weights(sample) * ~np.isnan(column)
    return float(row_weights @ np.nan_to_num(column) / max(row_weights.sum(), 1e-300))


def make_constant_imputer(field: str, column: Floats, sample: Batch, *, has_variance: bool) -> Imputer:
    """`column` is on the model's scale."""
    mean = compute_observed_mean(column, sample)
    variance = compute_observed_mean((column - mean) ** 2, sample) if has_variance else 0.0
    return Imputer(field=field, mean=mean, residual_variance=variance)


def fit_imputers(
    features: Sequence[Feature], sample: Batch, clips: Mapping[str, tuple[float, float]], excluded: Collection[str]
) -> dict[str, Imputer]:
    """By field, a regression for each nullable number that has values. The fields in `excluded` are no regressors.

    The missing values and special codes of a regressor stand at its mean.
    """
    if not any(isinstance(feature, Number) and feature.nullable for feature in features):
        return {}
    row_weights, counts = compute_row_weights(sample), np.ones(len(sample)) if sample.counts is None else sample.counts
    numbers = [
        (each, column) for each, column in zip(features, sample.values.T, strict=True) if isinstance(each, Number)
    ]
    scaled = {number.name: number.to_model_scale(column) for number, column in numbers}
    means = {name: compute_observed_mean(each, sample) for name, each in scaled.items()}
    missing_counts = {number.name: counts @ np.isnan(column) for number, column in numbers}

    terms: list[ModelTerm] = [
        term.model_copy(update={"centre": means[term.field]}) if isinstance(term, Linear) else term
        for term in make_regressor_terms(features, clips)
    ]
    stand_ins = [
        Imputer(field=each.name, mean=means[each.name]) for each, _ in numbers if each.nullable or each.special
    ]
    encoding = Encoding(terms=terms, imputers=stand_ins)
    encoder = MatrixEncoder(Encoder(features, encoding))
    gram = encoder.encode(sample.values).compute_gram(row_weights).to_array()

    centres, is_usable, own_columns = np.zeros(len(gram)), np.arange(len(gram)) > 0, {}
    for term, columns in zip(terms, encoding.slices, strict=True):
        if isinstance(term, Linear):
            centres[columns], own_columns[term.field] = term.centre, columns.start
        elif isinstance(term, MissingIndicator):
            is_usable[columns] = missing_counts[term.field] >= MIN_MISSING_FOR_INDICATOR
    variances = _centre_gram(gram).diagonal() / gram[0, 0]
    is_usable &= variances > np.maximum(np.maximum(1e-12 * centres, 1e-40) ** 2, 1e-12 * gram.diagonal() / gram[0, 0])
    fields = np.array(["", *(field for _, field in list_regressor_names(features))])

    is_usable &= ~np.isin(fields, list(excluded))

    imputers = {}
    for name in (number.name for number, _ in numbers if number.nullable):
        rows = np.isnan(scaled[name])
        if not (observed_count := counts @ ~rows):
            continue
        is_regressor = is_usable & (fields != name)
        is_regressor &= observed_count >= _ROWS_PER_REGRESSOR * is_regressor.sum()
        observed_gram = gram - encoder.encode(sample.values[rows]).compute_gram(row_weights[rows]).to_array()
        weights, rank, mean_square = _fit_regression(
            observed_gram, own_columns[name], np.flatnonzero(is_regressor), variances
        )
        weights[0] += means[name] - weights @ centres
        imputers[name] = Imputer(
            field=name,
            mean=means[name],
            weights=weights.tolist() if is_regressor.any() else [],
            residual_variance=mean_square * observed_count / max(1, observed_count - rank - 1),
        )
    return imputers


def _centre_gram(gram: Floats) -> Floats:
    """The Gram matrix of the centred columns, where column 0 is the constant."""
    centred: Floats = gram - np.outer(gram[0], gram[0] / gram[0, 0])
    return centred


def _fit_regression(gram: Floats, target: int, regressors: Integers, variances: Floats) -> tuple[Floats, int, float]:
    """The least-squares weights of all columns, the rank of the regressors, and the mean squared residual."""
    covariance, weights, rank = _centre_gram(gram) / gram[0, 0], np.zeros(len(gram)), 0
    if regressors.size:
        scales = np.sqrt(variances[regressors])
        correlation = covariance[np.ix_(regressors, regressors)] / np.outer(scales, scales)
        factor = Cholesky(correlation, np.full(len(regressors), _RIDGE))
        slopes = factor.solve(covariance[regressors, target] / scales)
        slopes[slopes**2 < 1e-18 * variances[target]] = 0  # rounding noise, which would clutter the card's formula
        weights[regressors] = slopes / scales
        rank = round(len(regressors) - _RIDGE * np.square(factor.invert_factor()).sum())
    mean_square = max(0.0, covariance[target, target] - weights @ covariance[target])
    weights[0] = (gram[0, target] - weights @ gram[0]) / gram[0, 0]
    return weights, rank, mean_square
