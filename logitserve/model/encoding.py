"""The one encoder: from feature values, through imputation, to the design matrix that the weights multiply."""

from collections.abc import Mapping, Sequence
from typing import Literal

import numpy as np
from pydantic import Field

from logitserve.model.derived import Derived, Deriver
from logitserve.model.design import Design, DesignBuilder, LinearMap, compute_slices
from logitserve.model.features import Category, Feature, Floats, FrozenModel, Number
from logitserve.model.terms import Levels, Linear, Margin, MissingIndicator, ModelTerm

type Direction = Literal["increasing", "decreasing"]


class Imputer(FrozenModel):
    """A linear regression that estimates a missing number from the other fields of its row, on the model's scale."""

    field: str
    mean: float = Field(description="It also stands in for each special code.")
    weights: list[float] = Field(
        default=[],
        description="For the columns of `make_regressor_terms`, with each missing number at its `mean`. "
        "If empty, the estimate is `mean`.",
    )
    residual_variance: float = Field(default=0.0, ge=0)


class Encoding(FrozenModel):
    """The `field` of a term or an imputer names a variable: a feature, or one of `derived`."""

    terms: list[ModelTerm]
    derived: list[Derived] = Field(default=[], description="From the dates.")
    imputers: list[Imputer] = Field(default=[], description="One for each number that is nullable or has codes.")
    regressor_clips: dict[str, tuple[float, float]] = Field(
        default={}, description="By field, the range to which the imputers clip it."
    )
    regressor_means: list[float] = Field(
        default=[], description="Of each column that the imputers read, in training. Empty if none has weights."
    )
    directions: dict[str, Direction] = Field(default={}, description="By field, the direction that the fit imposed.")
    means: list[float] = Field(
        default=[], description="Of each column in training. If empty, contributions are relative to the intercept."
    )

    @property
    def column_count(self) -> int:
        return 1 + sum(term.column_count for term in self.terms)

    @property
    def slices(self) -> list[slice]:
        """The columns of each term. Column 0 is the intercept."""
        return compute_slices(self.terms)

    def get_means(self) -> Floats:
        return np.array(self.means) if self.means else np.eye(1, self.column_count)[0]


def make_regressor_terms(
    features: Sequence[Feature], clips: Mapping[str, tuple[float, float]] | None = None
) -> list[Margin]:
    """The unscaled terms from which a missing number is estimated. Dates, and what derives from them, have none."""
    terms: list[Margin] = []
    for feature in (feature for feature in features if not feature.sources):
        if isinstance(feature, Category):
            terms.append(Levels.from_feature(feature))
        elif isinstance(feature, Number):
            terms.append(Linear(field=feature.name, clip=(clips or {}).get(feature.name)))
            if feature.nullable:
                terms.append(MissingIndicator(field=feature.name))
    return terms


def list_regressor_names(features: Sequence[Feature]) -> list[tuple[str, str]]:
    """The name and the field of each column that `Imputer.weights` multiply, after the intercept."""
    by_name, terms = {feature.name: feature for feature in features}, make_regressor_terms(features)
    return [(column.name, term.field) for term in terms for column in term.list_columns(by_name[term.field])]


class Encoder:
    """A matrix of `variables` has the columns of `values`, and then one for each of `encoding.derived`."""

    def __init__(self, features: Sequence[Feature], encoding: Encoding) -> None:
        self.derive = Deriver(features, encoding.derived).append_columns
        variables = [*features, *encoding.derived]
        self.builder = DesignBuilder(variables, encoding.terms)
        self.column_count = self.builder.column_count
        self.dense_columns = self.builder.dense_columns
        self.sparse_offsets = self.builder.sparse_offsets
        self.sparse_count = len(self.sparse_offsets)

        indices = {variable.name: index for index, variable in enumerate(variables)}
        self.imputed_features = np.array([indices[each.field] for each in encoding.imputers], dtype=np.intp)
        self.means = np.full(len(variables), np.nan)
        self.means[self.imputed_features] = [imputer.mean for imputer in encoding.imputers]
        numbers = [(index, each) for index, each in enumerate(variables) if isinstance(each, Number)]
        self._rescaled = [(index, number) for index, number in numbers if number.special or number.transform]

        regressions = [imputer for imputer in encoding.imputers if imputer.weights]
        self._regressed_features = np.array([indices[each.field] for each in regressions], dtype=np.intp)
        self._regressors = None
        if regressions:
            self._regressors = DesignBuilder(features, make_regressor_terms(features, encoding.regressor_clips))
            weights = np.array([imputer.weights for imputer in regressions])
            self._regressions = LinearMap(weights, self._regressors.dense_columns)

    def encode(self, values: Floats, *, has_missing: bool = True) -> Design:
        """`has_missing=False` promises that `values` holds no NaN."""
        return self.encode_variables(self.derive(values), has_missing=has_missing)

    def encode_variables(self, variables: Floats, *, has_missing: bool = True) -> Design:
        scaled = self._rescale(variables)
        return self.builder.build(variables, self._estimate_missing(scaled) if has_missing else scaled)

    def impute(self, values: Floats) -> Floats:
        """The variables on the model's scale, with an estimate for each missing number. It may be `values` itself."""
        return self._estimate_missing(self._rescale(self.derive(values)))

    def encode_with(self, variables: Floats, stand_ins: Floats) -> Design:
        """Encode each missing number as its entry in `stand_ins`, on the model's scale, in place of its estimate."""
        scaled = self._rescale(variables)
        return self.builder.build(variables, np.where(np.isnan(scaled), stand_ins, scaled))

    def encode_regressors(self, values: Floats) -> Floats:
        """The columns that `Imputer.weights` multiply, as a dense matrix. An imputer must have weights."""
        assert self._regressors is not None
        variables = self.derive(values)
        scaled = self._rescale(variables)
        return self._regressors.build(variables, np.where(np.isnan(scaled), self.means, scaled)).to_dense()

    def _rescale(self, variables: Floats) -> Floats:
        """Apply each transform, and put the imputer's mean in place of each special code."""
        if not self._rescaled:
            return variables
        scaled = variables.copy(order="F")
        for index, number in self._rescaled:
            column = variables[:, index]
            scaled[:, index] = number.to_model_scale(column)
            for code in number.special:
                np.putmask(scaled[:, index], column == code, self.means[index])
        return scaled

    def _estimate_missing(self, scaled: Floats) -> Floats:
        if not self.imputed_features.size:
            return scaled
        (rows,) = np.logical_or.reduce(np.isnan(scaled.T[self.imputed_features])).nonzero()
        if not rows.size:
            return scaled
        incomplete = scaled[rows]
        is_missing = np.isnan(incomplete)
        estimates = np.where(is_missing, self.means, incomplete)
        if self._regressors is not None:
            regressors = self._regressors.build(incomplete, estimates).to_row_major()
            estimates[:, self._regressed_features] = self._regressions.apply(regressors).T
            estimates = np.where(is_missing, estimates, incomplete)
        if len(rows) == len(scaled):
            return estimates
        imputed = scaled.copy(order="K")
        imputed[rows] = estimates
        return imputed
