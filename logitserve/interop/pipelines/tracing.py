"""The structure of a pipeline: for each column that reaches the classifier, its inputs and its kind of function.

No step's arithmetic is repeated here, except a scaler's, which locates knots in the input's own units. The values of
the functions come from the pipeline itself, in `collocation`.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import filterfalse
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd
from sklearn.compose import ColumnTransformer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import (
    FunctionTransformer,
    KBinsDiscretizer,
    MaxAbsScaler,
    MinMaxScaler,
    OneHotEncoder,
    OrdinalEncoder,
    PolynomialFeatures,
    RobustScaler,
    SplineTransformer,
    StandardScaler,
)

from logitserve.exceptions import InputError, Problem
from logitserve.interop.pipelines.scaling import (
    Scaling,
    find_clip_range,
    find_first_input,
    find_last_input,
    read_scalings,
)
from logitserve.messages import Message
from logitserve.model.features import UNBOUNDED


@dataclass(eq=False)
class Source:
    """An input column, with what the steps reveal about it."""

    name: str
    categories: list[Any] | None = None
    reference: Any = None
    missing_value: Any = math.nan
    fill_value: float | None = None  # after `transform`
    transform: Literal["log", "log1p"] | None = None
    minimum: float | None = None
    maximum: float | None = None

    @property
    def has_text(self) -> bool:
        return any(isinstance(category, str) for category in self.categories or [])


@dataclass(frozen=True)
class Factor:
    """A function of one source. `degree` is None while it is the source itself, after its transform and `scalings`."""

    source: Source
    scalings: tuple[Scaling, ...] = ()
    degree: int | None = None
    knots: tuple[float, ...] = ()
    extrapolation: Literal["constant", "linear", "polynomial", "periodic"] = "constant"
    jumps: tuple[float, ...] = ()  # At a repeated knot, a spline may jump just before the knot and just after it.
    is_transformed: bool = False

    @property
    def is_discrete(self) -> bool:
        """Any function of a category or of a step function is again one."""
        return self.degree == 0 or self.source.categories is not None


type Column = tuple[Factor, ...]  # a product of up to two factors


class _Curve(NamedTuple):
    degree: int
    knots: Any  # in the units of the step's input
    extrapolation: Any = "constant"


def trace_steps(steps: list[Any], columns: list[Column]) -> list[Column]:
    """The output columns of fitted `steps`, from the input columns of the first."""
    for step in filterfalse(is_passthrough, steps):
        if (trace := _TRACERS.get(type(step))) is None:
            raise make_step_error(f"The step {type(step).__name__} is not supported.", step)
        columns = trace(step, columns)
    return columns


def is_passthrough(step: Any) -> bool:
    return step in (None, "passthrough") or (type(step) is FunctionTransformer and step.func is None)


def make_step_error(cause: str, step: Any) -> InputError:
    supported = [each.__name__ for each in _TRACERS]
    message = Message(
        f"{cause} The classifier must be a LogisticRegression or LogisticRegressionCV, optionally in a "
        "FixedThresholdClassifier, TunedThresholdClassifierCV, GridSearchCV, RandomizedSearchCV or FrozenEstimator. "
        f"Supported steps: {', '.join(supported)}."
    )
    return InputError(Problem(message, "unsupported_step", context={"step": type(step).__name__}))


def _trace_pipeline(pipeline: Any, columns: list[Column]) -> list[Column]:
    return trace_steps([step for _, step in pipeline.steps], columns)


def _trace_column_transformer(step: Any, columns: list[Column]) -> list[Column]:
    indices = pd.Series(range(len(columns)), index=getattr(step, "feature_names_in_", None))
    outputs = []
    for name, transformer, selection in step.transformers_:
        if step.output_indices_[name].stop > step.output_indices_[name].start:
            keys = [selection.start, selection.stop] if isinstance(selection, slice) else np.ravel(selection)
            selected = (indices.loc if any(isinstance(key, str) for key in keys) else indices.iloc)[selection]
            outputs += trace_steps([transformer], [columns[index] for index in np.ravel(selected)])
    return outputs


def _trace_logarithm(step: Any, columns: list[Column]) -> list[Column]:
    if step.func not in (np.log, np.log1p) or step.kw_args:
        raise make_step_error("FunctionTransformer is supported with numpy.log and numpy.log1p only.", step)
    outputs: list[Column] = []
    for column in columns:
        factor = _get_continuous_input(column)
        if factor is None or factor.scalings or factor.is_transformed:
            _require_discrete(step, column)
            outputs.append(column)
            continue
        source = factor.source
        if source.transform is None and source.fill_value is not None:
            source.fill_value = float(step.func(source.fill_value))
        source.transform = "log" if step.func is np.log else "log1p"
        outputs.append((replace(factor, is_transformed=True),))
    return outputs


def check_transforms(columns: list[Column]) -> None:
    """A field has one transform, so every term of its value must follow it."""
    for factor in (factor for column in columns for factor in column):
        source = factor.source
        if source.transform and not factor.is_transformed and (factor.degree is None or factor.knots):
            raise InputError(f"The pipeline uses {source.name} both with and without {source.transform}. Keep one.")


def _trace_scaler(step: Any, columns: list[Column]) -> list[Column]:
    outputs: list[Column] = []
    for column, scaling in zip(columns, read_scalings(step), strict=True):
        if (factor := _get_continuous_input(column)) is not None:
            column = (replace(factor, scalings=(*factor.scalings, scaling)),)
        elif scaling.is_clipped:
            _require_discrete(step, column)
        outputs.append(column)
    return outputs


def _trace_imputer(step: Any, columns: list[Column]) -> list[Column]:
    outputs = []
    for column, statistic in zip(columns, step.statistics_, strict=True):
        if pd.isna(statistic) and not step.keep_empty_features:
            continue
        outputs.append(column)
        factor = _get_continuous_input(column)
        if factor is not None and factor.source.fill_value is None:
            factor.source.missing_value = step.missing_values
            if not isinstance(statistic, str):
                low, high = find_clip_range(factor.scalings) or UNBOUNDED
                factor.source.fill_value = min(max(find_first_input(factor.scalings, float(statistic)), low), high)
    flagged = [columns[index] for index in step.indicator_.features_] if step.add_indicator else []
    return outputs + [tuple(Factor(factor.source, degree=0) for factor in column) for column in flagged]


def _trace_ordinal_encoder(step: Any, columns: list[Column]) -> list[Column]:
    for column, categories in zip(columns, step.categories_, strict=True):
        factor = _get_continuous_input(column)
        if factor is not None and not factor.scalings and not factor.is_transformed:
            _record_categories(factor.source, categories.tolist())
        else:
            _require_discrete(step, column)
    return columns


def _record_categories(source: Source, categories: list[Any]) -> None:
    """None, NaN and blank text are each a category to scikit-learn, and all one missing value to logitserve."""
    missing = [each for each in categories if pd.isna(each) or not str(each).strip()]
    if len(missing) > 1:
        raise InputError(f"{source.name} has the categories {missing!r}. Merge them into one, and fit again.")
    source.categories = [each for each in categories if not any(each is other for other in missing)]
    source.missing_value = missing[0] if missing else source.missing_value


def _trace_one_hot_encoder(step: Any, columns: list[Column]) -> list[Column]:
    outputs = []
    infrequent = getattr(step, "infrequent_categories_", [None] * len(columns))
    for index, column in enumerate(_trace_ordinal_encoder(step, columns)):
        count = len(step.categories_[index]) - (0 if infrequent[index] is None else len(infrequent[index]) - 1)
        if step.drop_idx_ is not None and step.drop_idx_[index] is not None:
            count -= 1
            if len(column) == 1:
                column[0].source.reference = step.categories_[index][step.drop_idx_[index]]
        outputs += [column] * count
    return outputs


def _trace_discretizer(step: Any, columns: list[Column]) -> list[Column]:
    outputs = []
    for column, edges, bin_count in zip(columns, step.bin_edges_, step.n_bins_, strict=True):
        binned = _apply_curve(step, column, _Curve(0, edges[np.isfinite(edges)]))
        outputs += [binned] * (1 if step.encode == "ordinal" else bin_count)
    return outputs


def _trace_spline_transformer(step: Any, columns: list[Column]) -> list[Column]:
    extrapolation = {"continue": "polynomial", "error": "constant"}.get(step.extrapolation, step.extrapolation)
    outputs = []
    for column, spline in zip(columns, step.bsplines_, strict=True):
        knots = spline.t[spline.k : len(spline.t) - spline.k]
        if step.extrapolation == "error" and (factor := _get_continuous_input(column)) is not None:
            if factor.is_transformed:
                raise make_step_error('After a logarithm, extrapolation="error" is not supported.', step)
            factor.source.minimum = find_first_input(factor.scalings, knots[0])
            factor.source.maximum = find_last_input(factor.scalings, knots[-1])
        curve = _apply_curve(step, column, _Curve(step.degree, knots, extrapolation))
        outputs += [curve] * (step.n_features_out_ // len(columns))
    return outputs


def _trace_polynomial_features(step: Any, columns: list[Column]) -> list[Column]:
    outputs = []
    for powers in step.powers_:
        product = tuple(factor for index in np.flatnonzero(powers) for factor in columns[index] * powers[index])
        if len(product) > 2:
            raise make_step_error("PolynomialFeatures multiplies more than two columns here; use degree 2.", step)
        outputs.append(product)
    return outputs


def _apply_curve(step: Any, column: Column, curve: _Curve) -> Column:
    if (factor := _get_continuous_input(column)) is None:
        _require_discrete(step, column)
        return column
    knots = tuple(find_first_input(factor.scalings, knot) for knot in curve.knots)
    jumps = set()
    for knot in curve.knots[1:][np.diff(curve.knots) == 0]:
        jumps |= {find_first_input(factor.scalings, each) for each in (knot, math.nextafter(knot, math.inf))}
    return (
        replace(
            factor, degree=curve.degree, knots=knots, extrapolation=curve.extrapolation, jumps=tuple(sorted(jumps))
        ),
    )


def _get_continuous_input(column: Column) -> Factor | None:
    """The column's factor, if it is an input that was at most imputed and scaled."""
    return column[0] if len(column) == 1 and column[0].degree is None and not column[0].is_discrete else None


def _require_discrete(step: Any, column: Column) -> None:
    if not all(factor.is_discrete for factor in column):
        names = " and ".join(dict.fromkeys(factor.source.name for factor in column))
        raise make_step_error(f"{type(step).__name__} cannot follow the steps that transform {names}.", step)


_TRACERS: dict[type, Callable[[Any, list[Column]], list[Column]]] = {
    Pipeline: _trace_pipeline,
    ColumnTransformer: _trace_column_transformer,
    FunctionTransformer: _trace_logarithm,
    StandardScaler: _trace_scaler,
    MinMaxScaler: _trace_scaler,
    MaxAbsScaler: _trace_scaler,
    RobustScaler: _trace_scaler,
    SimpleImputer: _trace_imputer,
    OneHotEncoder: _trace_one_hot_encoder,
    OrdinalEncoder: _trace_ordinal_encoder,
    KBinsDiscretizer: _trace_discretizer,
    SplineTransformer: _trace_spline_transformer,
    PolynomialFeatures: _trace_polynomial_features,
}
