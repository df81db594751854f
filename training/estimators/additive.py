"""The default model of `logitserve train`, as a scikit-learn estimator."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import starmap, zip_longest
from typing import Any, Literal, Self

import narwhals.stable.v2 as nw
import numpy as np
import polars as pl
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.validation import check_consistent_length, check_is_fitted, validate_data
from threadpoolctl import threadpool_limits  # type: ignore[import-untyped]

from logitserve.exceptions import InputError
from logitserve.model.features import Category, Feature, Floats, Number
from logitserve.model.names import normalize_level
from logitserve.model.predictor import compute_probabilities
from logitserve.model.validation import find_invalid_values
from logitserve.options import parse_options
from logitserve.tables.cells import factorize_column
from logitserve.tables.dates import build_date_feature
from logitserve.tables.decoder import Decoder
from logitserve.tables.frames import is_pandas_frame, read_frame
from logitserve.training.data.dataset import Batch
from logitserve.training.data.estimator_inputs import encode_labels, validate_sample_weight
from logitserve.training.data.pooling import count_levels, pool_levels
from logitserve.training.options import TrainingConfig
from logitserve.training.schema.levels import list_missing_spellings
from logitserve.training.solvers.fitting import fit_model
from logitserve.training.solvers.imputation import compute_observed_mean
from logitserve.training.solvers.specification import ModelSpecification
from logitserve.training.solvers.training_set import TrainingSet


class AdditiveLogisticClassifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """Logistic regression with splines and pairwise interactions that are selected and penalised automatically.

    X is an array of numbers, or a DataFrame whose text, boolean and categorical columns are categories. Its cells
    are read as by `Model.predict`, and may be missing. An unseen level has no effect, unless `max_weights`
    pooled the rarest levels: then it counts as one of those.
    The columns of an array are named x0, x1 and so on.

    Parameters
    ----------
    spline : the columns that always get a curve.
    interaction : the interactions that are always fitted, each as "A:B".
    linear : the columns for which no spline or interaction is selected.
    max_weights : the limit on encoded columns × (classes − 1). None means 2,000.
    terms : "scorecard" makes each number a monotone step function, and "linear" a straight line. None means "auto".
    increasing, decreasing : the columns whose effect on the second of two classes has that direction.
    cuts : by column, where its step function changes. A cut belongs to the step above it.
    special : by column, the codes that are no quantity. Each has its own effect.
    transforms : by column, "log" or "log1p".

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
        terms: Literal["auto", "linear", "scorecard"] | None = None,
        increasing: Sequence[str] | None = None,
        decreasing: Sequence[str] | None = None,
        cuts: Mapping[str, Sequence[float]] | None = None,
        special: Mapping[str, Sequence[float]] | None = None,
        transforms: Mapping[str, Literal["log", "log1p"]] | None = None,
    ) -> None:
        self.spline = spline
        self.interaction = interaction
        self.linear = linear
        self.max_weights = max_weights
        self.terms = terms
        self.increasing = increasing
        self.decreasing = decreasing
        self.cuts = cuts
        self.special = special
        self.transforms = transforms

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def fit(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """`sample_weight` are frequency weights."""
        options = {name: value for name, value in self.get_params().items() if name in TrainingConfig.model_fields}
        (config,) = parse_options(options, TrainingConfig)
        targets = validate_data(self, y=y)
        columns = self._read_columns(X, reset=True)
        self.classes_, labels = encode_labels(targets)
        check_consistent_length(columns[0], labels)
        names = getattr(self, "feature_names_in_", [f"x{index}" for index in range(len(columns))])
        self._features = self._configure_numbers(
            starmap(_infer_feature, zip_longest(names, columns, _find_categories(X)))
        )

        counts = validate_sample_weight(sample_weight, labels)
        self._features = self._pool_levels(columns, counts, config.max_weights)
        batch = Batch(self._decode_columns(columns), labels, np.arange(len(labels)), counts).take(counts > 0)
        specification = ModelSpecification.resolve(
            self._features, len(self.classes_), config, batch.values, {}, self.cuts or {}
        )
        with threadpool_limits(1, "blas"):  # as in `train_model`
            fit = fit_model(specification, TrainingSet(batch, float(counts.sum())))
        self._model, self.terms_, self.weights_ = fit.model, fit.encoding.terms, fit.model.weights
        # For a missing value in a feature that had none: an unseen level, or the mean.
        self._defaults = np.array(
            [
                np.nan
                if each.nullable
                else each.unseen_index or compute_observed_mean(each.mask_special(column), batch)
                for each, column in zip(self._features, batch.values.T, strict=True)
            ]
        )
        return self

    def decision_function(self, X: Any) -> Floats:
        logits = self._compute_logits(X)
        return logits[:, 0] if len(self.classes_) == 2 else np.column_stack([np.zeros(len(logits)), logits])

    def predict_proba(self, X: Any) -> Floats:
        return compute_probabilities(self._compute_logits(X))

    def predict(self, X: Any) -> NDArray[Any]:
        indices = self.predict_proba(X).argmax(axis=1)
        return np.asarray(self.classes_[indices])

    def _configure_numbers(self, features: Iterable[Feature]) -> list[Feature]:
        by_name = {feature.name: feature for feature in features}
        for parameter in ("cuts", "special", "transforms"):
            for name in getattr(self, parameter) or {}:
                if not isinstance(by_name.get(name), Number):
                    raise ValueError(f"{parameter} names {name!r}, which is no column of numbers in X.")
        for key, settings in (("special", self.special), ("transform", self.transforms)):
            for name, setting in (settings or {}).items():
                by_name[name] = Number.model_validate(by_name[name].model_dump() | {key: setting})
        return list(by_name.values())

    def _pool_levels(self, columns: Sequence[pl.Series], counts: Floats, max_weights: int) -> list[Feature]:
        level_counts = {
            feature.name: count_levels(feature, Decoder().decode_feature(feature, column), counts)
            for feature, column in zip(self._features, columns, strict=True)
            if isinstance(feature, Category)
        }
        return pool_levels(self._features, level_counts, len(self.classes_), max_weights)

    def _compute_logits(self, X: Any) -> Floats:
        check_is_fitted(self)
        values = self._decode_columns(self._read_columns(X, reset=False))
        return self._model.compute_logits(np.where(np.isnan(values), self._defaults, values))

    def _read_columns(self, X: Any, *, reset: bool) -> list[pl.Series]:
        if not nw.dependencies.is_into_dataframe(X):
            array = validate_data(self, X, reset=reset, dtype=np.float64, ensure_all_finite="allow-nan")
            return list(map(pl.Series, array.T))
        validate_data(self, X, reset=reset, skip_check_array=True)
        contents = read_frame(X.reset_index(drop=True) if is_pandas_frame(X) else X)  # The index is no feature.
        return pl.concat([batch.frame for partition in contents.partitions for batch in partition]).get_columns()

    def _decode_columns(self, columns: Sequence[pl.Series]) -> Floats:
        decoded = np.empty((len(columns), len(columns[0])))
        for values, feature, column in zip(decoded, self._features, columns, strict=True):
            values[:] = Decoder().decode_feature(feature, column)
            if (rows := np.flatnonzero(find_invalid_values(feature, values) & ~np.isnan(values))).size:
                (cause,) = Decoder().describe_errors(feature, column.gather(rows[:1]), values[rows[:1]])
                raise InputError(f"Row {rows[0] + 1} of X: {cause}")
        return decoded.T


def _find_categories(X: Any) -> list[bool]:
    """pandas' categories of numbers become plain numbers in polars, so the dtypes are those of `X` itself."""
    if not nw.dependencies.is_into_dataframe(X):
        return []
    dtypes = nw.from_native(X, eager_only=True).schema.dtypes()
    return [dtype in (nw.String, nw.Categorical, nw.Enum, nw.Object, nw.Boolean) for dtype in dtypes]


def _infer_feature(name: str, column: pl.Series, is_category: bool | None) -> Feature:
    if not is_category and column.dtype not in (pl.Date, pl.Datetime):
        return Number(name=name, label=name, nullable=bool(np.isnan(Decoder().decode_numbers(column).values).any()))
    texts = sorted({text.strip() for text in factorize_column(column)[0]})
    if not is_category:
        return build_date_feature(texts, None, name=name, label=name, nullable=True)
    missing = list_missing_spellings(texts, ())
    levels = [text for text in texts if normalize_level(text) not in missing] or ["(none)"]
    return Category(
        type="boolean" if column.dtype == pl.Boolean else "category",
        name=name,
        label=name,
        nullable=levels != texts,
        levels=levels,
        reference=levels[0],
        pooled=True,
    )
