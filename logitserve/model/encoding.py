"""The one encoder: from feature values, through imputation, to the design matrix that the weights multiply."""

from collections.abc import Sequence

import numpy as np
from pydantic import Field

from logitserve.model.design import Design, DesignBuilder, LinearMap, compute_slices
from logitserve.model.features import Category, Feature, Floats, FrozenModel
from logitserve.model.terms import POOLED_LEVEL, Levels, Linear, MissingIndicator, ModelTerm


class Imputer(FrozenModel):
    """A linear regression that estimates a missing number from the other fields of its row."""

    field: str
    mean: float
    weights: list[float] = Field(
        default=[],
        description="For the columns of `make_regressor_terms`, with each missing number at its `mean`. "
        "If empty, the estimate is `mean`.",
    )
    residual_variance: float = Field(default=0.0, ge=0)


class Encoding(FrozenModel):
    terms: list[ModelTerm]
    imputers: list[Imputer] = Field(default=[], description="One for each nullable number.")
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


def make_regressor_terms(features: Sequence[Feature]) -> list[ModelTerm]:
    """The unscaled terms from which a missing number is estimated."""
    terms: list[ModelTerm] = []
    for feature in features:
        if isinstance(feature, Category):
            terms.append(Levels.from_feature(feature))
        else:
            terms.append(Linear(field=feature.name))
            if feature.nullable:
                terms.append(MissingIndicator(field=feature.name))
    return terms


def list_level_names(feature: Category) -> list[str | None]:
    """The level of each column of `Levels`; None for a missing value."""
    return [*feature.levels, *([POOLED_LEVEL] if feature.pooled else []), *([None] if feature.nullable else [])]


def format_level_term(field: str, level: str | None) -> str:
    return f"{field} (missing)" if level is None else f"{field}={level}"


def list_regressor_names(features: Sequence[Feature]) -> list[tuple[str, str]]:
    """The name and the field of each column that `Imputer.weights` multiply, after the intercept."""
    categories = {feature.name: feature for feature in features if isinstance(feature, Category)}
    names = []
    for term in make_regressor_terms(features):
        (field,) = term.fields
        if field in categories:
            names += [(format_level_term(field, level), field) for level in list_level_names(categories[field])]
        else:
            names.append((term.name, field))
    return names


class Encoder:
    def __init__(self, features: Sequence[Feature], encoding: Encoding) -> None:
        self._builder = DesignBuilder(features, encoding.terms)
        self.column_count = self._builder.column_count
        self.dense_columns = self._builder.dense_columns
        self.sparse_offsets = self._builder.sparse_offsets
        self.sparse_count = len(self.sparse_offsets)

        feature_indices = {feature.name: index for index, feature in enumerate(features)}
        self.imputed_features = np.array([feature_indices[each.field] for each in encoding.imputers], dtype=np.intp)
        self._means = np.full(len(features), np.nan)
        self._means[self.imputed_features] = [imputer.mean for imputer in encoding.imputers]

        regressions = [imputer for imputer in encoding.imputers if imputer.weights]
        self._regressed_features = np.array([feature_indices[each.field] for each in regressions], dtype=np.intp)
        self._regressors = None
        if regressions:
            self._regressors = DesignBuilder(features, make_regressor_terms(features))
            weights = np.array([imputer.weights for imputer in regressions])
            self._regressions = LinearMap(weights, self._regressors.dense_columns)

    def encode(self, values: Floats, *, has_missing: bool = True) -> Design:
        """`has_missing=False` promises that `values` holds no NaN."""
        return self._builder.build(values, self.impute(values) if has_missing else values)

    def impute(self, values: Floats) -> Floats:
        """`values` with an estimate in place of each missing number. It is a copy only if any is missing."""
        if not self.imputed_features.size:
            return values
        (rows,) = np.logical_or.reduce(np.isnan(values.T[self.imputed_features])).nonzero()
        if not rows.size:
            return values
        incomplete = values[rows]
        is_missing = np.isnan(incomplete)
        estimates = np.where(is_missing, self._means, incomplete)
        if self._regressors is not None:
            regressors = self._regressors.build(incomplete, estimates).to_row_major()
            estimates[:, self._regressed_features] = self._regressions.apply(regressors).T
            estimates = np.where(is_missing, estimates, incomplete)
        if len(rows) == len(values):
            return estimates
        imputed = values.copy(order="K")
        imputed[rows] = estimates
        return imputed
