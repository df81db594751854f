"""What a fit learns from the variables' values alone: their distributions, ranges, imputers and moments."""

from collections.abc import Sequence

import numpy as np

from logitserve.model.derived import Deriver
from logitserve.model.encoding import Encoder, Encoding
from logitserve.model.features import Category, Feature, Floats, Number
from logitserve.model.terms import ModelTerm
from logitserve.optimization.matrix import DesignMatrix, MatrixEncoder
from logitserve.training.solvers.imputation import fit_imputers, make_constant_imputer
from logitserve.training.solvers.knots import Distribution
from logitserve.training.solvers.moments import Bounds, compute_moments
from logitserve.training.solvers.specification import ModelSpecification
from logitserve.training.solvers.training_set import TrainingSet


class Preprocessor:
    """`variables` are the features and the variables derived from dates. Numbers are on the model's scale."""

    def __init__(self, specification: ModelSpecification, rows: TrainingSet) -> None:
        self.features, self._sample = specification.features, rows.sample
        all_variables = specification.variables
        self.variables = {each.name: each for each in all_variables if isinstance(each, Number | Category)}
        self.indices = {variable.name: index for index, variable in enumerate(all_variables)}
        self._values = Deriver(self.features, specification.derived).append_columns(rows.sample.values)
        self._distributions: dict[str, Distribution] = {}

        # Only a linear model takes every column as it is.
        checked = [] if specification.config.is_linear else list(self.variables.values())
        self.unsupported = {each.name for each in checked if not self.get_distribution(each.name).has_support}
        numbers = [each.name for each in checked if isinstance(each, Number)]
        self.outlier_bounds = {name: self.get_distribution(name).find_outlier_bounds() for name in numbers}

        self.encoding = self._fit_imputation(specification)
        bounds: list[Bounds] = [self.outlier_bounds.get(each.name) for each in all_variables]
        moments = compute_moments(all_variables, Encoder(self.features, self.encoding), bounds, rows)
        self.moments = dict(zip(self.indices, moments, strict=True))

    def get_distribution(self, field: str) -> Distribution:
        if field not in self._distributions:
            column = self._get_column(field)
            if isinstance(self.variables[field], Category):
                column = np.nan_to_num(column, nan=-1)  # A missing value is a level.
            self._distributions[field] = Distribution(column, self._sample.counts)
        return self._distributions[field]

    def create_encoder(self, terms: Sequence[ModelTerm]) -> MatrixEncoder:
        return MatrixEncoder(Encoder(self.features, self.encoding.model_copy(update={"terms": list(terms)})))

    def impute_values(self, values: Floats) -> Floats:
        return np.asfortranarray(self.create_encoder([]).encoder.impute(values))

    def encode_term(self, term: ModelTerm, imputed: Floats) -> DesignMatrix:
        """The intercept and the columns of `term`, given the result of `impute_values`."""
        encoder = Encoder([_strip_scale(self.variables[field]) for field in term.fields], Encoding(terms=[term]))
        return MatrixEncoder(encoder).encode(imputed[:, [self.indices[field] for field in term.fields]])

    def _get_column(self, field: str) -> Floats:
        return self.variables[field].to_model_scale(self._values[:, self.indices[field]])

    def _fit_imputation(self, specification: ModelSpecification) -> Encoding:
        """An encoding with no terms. A field with a direction is no regressor, or it could act against it."""
        is_scorecard = specification.config.terms == "scorecard"
        clips = {
            name: intersect_bounds(bounds, self.get_distribution(name).range)
            for name, bounds in self.outlier_bounds.items()
            if name not in self.unsupported and not self.variables[name].sources
        }
        excluded = self.unsupported | set(specification.term_options.directions)
        regressions = {} if is_scorecard else fit_imputers(self.features, self._sample, clips, excluded)
        imputers = [
            regressions.get(name)
            or make_constant_imputer(name, self._get_column(name), self._sample, has_variance=not is_scorecard)
            for name, variable in self.variables.items()
            if isinstance(variable, Number) and (variable.nullable or variable.special)
        ]
        clips = clips if any(imputer.weights for imputer in imputers) else {}
        return Encoding(terms=[], derived=list(specification.derived), imputers=imputers, regressor_clips=clips)


def intersect_bounds(bounds: Bounds, value_range: tuple[float, float]) -> tuple[float, float]:
    low, high = bounds or value_range
    return max(low, value_range[0]), min(high, value_range[1])


def _strip_scale(variable: Feature) -> Feature:
    """The variable, for values that are on the model's scale already."""
    return Number(name=variable.name, label=variable.label) if isinstance(variable, Number) else variable
