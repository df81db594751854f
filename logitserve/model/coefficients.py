"""A model's weights in the data's own units, as a statistician would report them."""

import math
from itertools import product
from typing import NamedTuple

import numpy as np
from pydantic import ConfigDict, Field

from logitserve.model.artifact import ModelArtifact
from logitserve.model.features import Feature, Floats, FrozenModel
from logitserve.model.names import format_number
from logitserve.model.predictor import Z_95
from logitserve.model.terms import Column, Linear, Margin, ModelTerm


class OddsRatio(FrozenModel):
    """With its 95% interval, if the model has a covariance."""

    value: float
    low: float | None
    high: float | None


class Coefficient(FrozenModel):
    """The change in log-odds for one more unit of a number, for a level against the reference level, for a step
    against the lowest step, or for a missing value or a special code against the imputed value.
    """

    model_config = ConfigDict(validate_by_name=True, serialize_by_alias=True)

    term: str
    field: str | None = Field(description="Null for the intercept and for a product of two fields.")
    level: str | None = Field(description="The level, the special code, or the lower cut of the step.")
    class_: str = Field(alias="class", description="Its log-odds are taken against the first class.")
    estimate: float
    standard_error: float | None = Field(description="Null for an imported model without a covariance.")
    p_value: float | None = Field(description="Of a two-sided Wald test. It ignores that terms were selected.")
    odds_ratio: OddsRatio | None = Field(description="Null where it is too large to write as a number.")


class _Factor(NamedTuple):
    name: str
    field: str
    level: str | None


type _Contrast = dict[int, float]  # column → multiplier
type _Contrasts = dict[tuple[_Factor, ...], _Contrast]


def compute_coefficients(model: ModelArtifact) -> list[Coefficient]:
    """The intercept and each slope or contrast, for each class but the first.

    Reference levels and curves are left out. The intercept has each curve at its training mean.
    """
    contrasts = _find_contrasts(model)
    covariance = None if model.covariance is None else model.covariance.to_matrix()
    weights, column_count = np.ravel(model.weights), model.encoding.column_count
    coefficients = []
    for (index, class_name), (factors, contrast) in product(enumerate(model.classes[1:]), contrasts.items()):
        columns, multipliers = index * column_count + np.array(list(contrast)), np.array(list(contrast.values()))
        estimate = float(weights[columns] @ multipliers)
        error = None if covariance is None else _compute_error(covariance[np.ix_(columns, columns)], multipliers)
        coefficients.append(
            Coefficient(
                term=":".join(factor.name for factor in factors) or "intercept",
                field=factors[0].field if len(factors) == 1 else None,
                level=factors[0].level if len(factors) == 1 else None,
                class_=class_name,
                estimate=estimate,
                standard_error=error,
                p_value=math.erfc(abs(estimate / error) / math.sqrt(2)) if error else None,
                odds_ratio=_compute_odds_ratio(estimate, error),
            )
        )
    return coefficients


def _find_contrasts(model: ModelArtifact) -> _Contrasts:
    """Expand each term into products of raw numbers and indicators, and collect the columns of like products."""
    features, means = model.variables, model.encoding.get_means()
    curved_fields = {term.fields for term in model.encoding.terms if all(m.shape == "curve" for m in term.margins)}
    contrasts: _Contrasts = {(): {0: 1.0}}
    for term, columns in zip(model.encoding.terms, model.encoding.slices, strict=True):
        slope_fields = {margin.fields for margin in term.margins if margin.shape == "line"}
        if slope_fields & curved_fields or any(margin.shape == "curve" for margin in term.margins):
            contrasts[()] |= dict(enumerate(means[columns].tolist(), columns.start))
            continue
        for factors, multipliers in _expand_term(term, features):
            contrast = contrasts.setdefault(factors[::-1] if factors[::-1] in contrasts else factors, {})
            for index, multiplier in multipliers.items():
                contrast[columns.start + index] = contrast.get(columns.start + index, 0.0) + multiplier
    return {factors: contrast for factors, contrast in contrasts.items() if _is_reported(model, factors, contrast)}


def _expand_term(term: ModelTerm, features: dict[str, Feature]) -> list[tuple[tuple[_Factor, ...], _Contrast]]:
    products: list[tuple[tuple[_Factor, ...], _Contrast]] = [((), {0: 1.0})]
    for margin in term.margins:
        pairs = product(products, _expand_margin(margin, features[margin.field]).items())
        products = [
            (factors + more, {i * margin.column_count + j: left[i] * right[j] for i, j in product(left, right)})
            for (factors, left), (more, right) in pairs
        ]
    return products


def _is_reported(model: ModelArtifact, factors: tuple[_Factor, ...], contrast: _Contrast) -> bool:
    """A term has every level, or pair of levels, whether or not an imported table of coefficients lists it."""
    if not factors or model.training is not None:
        return True
    return any(sum(row[column] * each for column, each in contrast.items()) for row in model.weights)


def _expand_margin(margin: Margin, feature: Feature) -> _Contrasts:
    """The margin's columns at 0 or at the reference level, and their change for each slope or contrast."""
    factors: list[tuple[_Factor, ...]] = [(_make_factor(margin, column),) for column in margin.list_columns(feature)]
    if isinstance(margin, Linear):
        return {(): {0: -margin.centre / margin.scale}, factors[0]: {0: 1 / margin.scale}}
    if (reference := margin.get_reference_column(feature)) is None:
        return {factor: {index: 1.0} for index, factor in enumerate(factors)}
    contrasts = {factor: {index: 1.0, reference: -1.0} for index, factor in enumerate(factors) if index != reference}
    return {(): {reference: 1.0}, **contrasts}


def _make_factor(margin: Margin, column: Column) -> _Factor:
    return _Factor(
        column.name, margin.field, format_number(column.value) if isinstance(column.value, float) else column.value
    )


def _compute_error(covariance: Floats, multipliers: Floats) -> float:
    return math.sqrt(abs(multipliers @ covariance @ multipliers))


def _compute_odds_ratio(estimate: float, error: float | None) -> OddsRatio | None:
    try:
        low, high = (None if error is None else math.exp(estimate + step * error) for step in (-Z_95, Z_95))
        return OddsRatio(value=math.exp(estimate), low=low, high=high)
    except OverflowError:
        return None
