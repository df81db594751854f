"""The default model of `logitserve train`, as a scikit-learn estimator."""

from collections.abc import Sequence
from typing import Any, Self

import narwhals.stable.v2 as nw
import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.validation import check_array, check_consistent_length, check_is_fitted, validate_data
from threadpoolctl import threadpool_limits  # type: ignore[import-untyped]

from logitserve.model.features import Category, Floats, Number
from logitserve.model.predictor import compute_probabilities
from logitserve.options import parse_options
from logitserve.training.data.dataset import Batch
from logitserve.training.data.estimator_inputs import encode_labels, validate_sample_weight
from logitserve.training.options import TrainingConfig
from logitserve.training.solvers.fitting import fit_model
from logitserve.training.solvers.specification import ModelSpecification
from logitserve.training.solvers.training_set import TrainingSet

type Column = Floats | list[str | None]  # numbers, or the levels of a category


class AdditiveLogisticClassifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """Logistic regression with splines and pairwise interactions that are selected and penalised automatically.

    X is an array of numbers, or a DataFrame whose text and categorical columns are categories. Values may be missing.
    An unseen level has no effect. The columns of an array are named x0, x1 and so on.

    Parameters
    ----------
    spline : the columns that always get a curve.
    interaction : the interactions that are always fitted, each as "A:B".
    linear : the columns for which no spline or interaction is selected.
    max_weights : the limit on encoded columns × (classes − 1). None means 2,000.

    Attributes
    ----------
    classes_, n_features_in_, feature_names_in_ : as in `LogisticRegression`.
    terms_ : the terms, each with its `type` and `name`, in the order of their columns.
    weights_ : for each class but the first, its log-odds against the first: the intercept, then the terms' columns.
    """

    def __init__(
        self,
        spline: Sequence[str] | None = None,
        interaction: Sequence[str] | None = None,
        linear: Sequence[str] | None = None,
        max_weights: int | None = None,
    ) -> None:
        self.spline = spline
        self.interaction = interaction
        self.linear = linear
        self.max_weights = max_weights

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def fit(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """`sample_weight` are frequency weights."""
        (config,) = parse_options(self.get_params(), TrainingConfig)
        targets = validate_data(self, y=y)
        columns = self._read_columns(X, reset=True)
        self.classes_, labels = encode_labels(targets)
        check_consistent_length(columns[0], labels)
        names = getattr(self, "feature_names_in_", [f"x{index}" for index in range(len(columns))])
        self._features = [_infer_feature(name, column) for name, column in zip(names, columns, strict=True)]

        counts = validate_sample_weight(sample_weight, labels)
        batch = Batch(self._encode_columns(columns), labels, np.arange(len(labels)), counts).take(counts > 0)
        specification = ModelSpecification.resolve(self._features, len(self.classes_), config)
        with threadpool_limits(1, "blas"):  # as in `train_model`
            fit = fit_model(specification, TrainingSet(batch, float(counts.sum())))
        self._model, self.terms_, self.weights_ = fit.model, fit.encoding.terms, fit.model.weights
        self._means = np.average(np.nan_to_num(batch.values), axis=0, weights=batch.counts)
        return self

    def decision_function(self, X: Any) -> Floats:
        logits = self._compute_logits(X)
        return logits[:, 0] if len(self.classes_) == 2 else np.column_stack([np.zeros(len(logits)), logits])

    def predict_proba(self, X: Any) -> Floats:
        return compute_probabilities(self._compute_logits(X))

    def predict(self, X: Any) -> NDArray[Any]:
        indices = self.predict_proba(X).argmax(axis=1)
        return np.asarray(self.classes_[indices])

    def _compute_logits(self, X: Any) -> Floats:
        check_is_fitted(self)
        values = self._encode_columns(self._read_columns(X, reset=False))
        is_required = np.array([not feature.nullable for feature in self._features])
        return self._model.compute_logits(np.where(np.isnan(values) & is_required, self._means, values))

    def _read_columns(self, X: Any, *, reset: bool) -> list[Column]:
        if not nw.dependencies.is_into_dataframe(X):
            return list(validate_data(self, X, reset=reset, dtype=np.float64, ensure_all_finite="allow-nan").T)
        validate_data(self, X, reset=reset, skip_check_array=True)
        return [_read_series(series) for series in nw.from_native(X, eager_only=True).iter_columns()]

    def _encode_columns(self, columns: Sequence[Column]) -> Floats:
        return np.array([_encode_column(*pair) for pair in zip(self._features, columns, strict=True)]).T


def _read_series(series: nw.Series[Any]) -> Column:
    if series.dtype in (nw.String, nw.Categorical, nw.Enum, nw.Object):
        cells = zip(series.to_list(), series.is_null().to_list(), strict=True)
        return [None if is_null else str(value) for value, is_null in cells]
    numbers: Floats = check_array(
        series.cast(nw.Float64).to_numpy(), ensure_2d=False, ensure_all_finite="allow-nan", input_name=str(series.name)
    )
    return numbers


def _infer_feature(name: str, column: Column) -> Number | Category:
    if not isinstance(column, list):
        return Number(name=name, label=name, nullable=bool(np.isnan(column).any()))
    levels = sorted({level for level in column if level is not None}) or [""]
    return Category(name=name, label=name, nullable=None in column, levels=levels, reference=levels[0], pooled=True)


def _encode_column(feature: Number | Category, column: Column) -> Floats:
    if isinstance(feature, Number):
        return np.array(column, dtype=float)
    cells = column if isinstance(column, list) else [None if np.isnan(value) else str(value) for value in column]
    indices: dict[str | None, float] = {level: index for index, level in enumerate(feature.levels)}
    if feature.nullable:
        indices[None] = np.nan
    return np.array([indices.get(cell, len(feature.levels)) for cell in cells], dtype=float)
