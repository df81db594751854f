"""The one predictor, behind single requests, batches, files and evaluation.

No sum or product has a rounding that depends on the number of rows. So a row gets the same numbers, to the last
digit, alone and in any batch. A single row costs a fixed time for each numpy call, so calls are kept few.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from logitserve.exceptions import InputError
from logitserve.model.artifact import ModelArtifact
from logitserve.model.contributions import Explainer, Explanation
from logitserve.model.design import CELLS_PER_CHUNK, Design, LinearMap, split_rows
from logitserve.model.encoding import Encoder
from logitserve.model.features import Booleans, Floats, Integers
from logitserve.model.prediction_warnings import RangeChecker, list_warnings
from logitserve.model.reasons import ReasonFinder, Reasons
from logitserve.model.validation import Validator, is_any
from logitserve.model.variance import LogitCovariance

Z_95 = 1.959963984540054
MIN_LOGIT = -700.0
_MAX_KEPT_ROW_COUNT = 64
_CELLS_PER_PREDICTION_CHUNK = 4 * CELLS_PER_CHUNK  # A chunk takes dozens of numpy calls, and each contends for the GIL.

_ONE: Floats = np.array(1.0)  # numpy would convert a Python float at every call.
_MAX_EXPONENT: Floats = np.array(-MIN_LOGIT)
# For two classes: from the logit and its margin of error, to the negated logits of both classes and of the interval's
# ends. A product with 0 or ±1 is exact, so its rounding does not depend on the number of rows.
_SIGNS = np.array([[1.0, 0.0], [-1.0, 0.0], [-1.0, 1.0], [-1.0, -1.0]])
_CLASS_SIGNS = _SIGNS[:2, :1].copy()


@dataclass(slots=True)
class Predictions:
    """The arrays may have any memory layout."""

    values: Floats  # rows × features
    probabilities: Floats  # rows × classes
    predicted: Integers
    intervals: Floats  # rows × (low, high, low, high, ...), for `Predictor.interval_classes`; no columns if not asked
    warning_mask: Booleans | None  # rows × features; None if no value has a warning
    design: Design | None = None  # kept for a few rows, where encoding them again would cost more than the reasons

    def find_warnings(self) -> tuple[Integers, Integers]:
        """For each warning, in row order: its row, and its index in `Predictor.warnings`."""
        if self.warning_mask is None:
            return np.empty(0, dtype=np.intp), np.empty(0, dtype=np.intp)
        rows, columns = np.nonzero(self.warning_mask)
        return rows, 2 * columns + np.isnan(self.values[rows, columns])


def sigmoid(z: Floats) -> Floats:
    return _apply_sigmoid(np.asarray(-z, dtype=float))


def _apply_sigmoid(negated: Floats) -> Floats:
    """Replace −z with 1 / (1 + e^−z). The floor on z keeps e^−z finite, and moves no result by more than 1e-304."""
    np.minimum(negated, _MAX_EXPONENT, out=negated)
    np.exp(negated, out=negated)
    negated += _ONE
    return np.divide(_ONE, negated, out=negated)


def softmax(z: Floats) -> Floats:
    """e^z / Σ e^z along the last axis, shifted so that no power overflows."""
    powers: Floats = np.exp(z - z.max(axis=-1, keepdims=True))
    powers /= powers.sum(axis=-1, keepdims=True)
    return powers


def compute_probabilities(logits: Floats) -> Floats:
    """Rows × classes."""
    if logits.shape[1] == 1:
        return _apply_sigmoid(_CLASS_SIGNS * logits.T).T
    return softmax(_prepend_first_class(logits))


def _compute_intervals(logits: Floats, covariance: Floats) -> tuple[Floats, Floats]:
    """The probabilities, and their 95% Wald intervals on log(p / (1 − p)), transformed back.

    The arguments have a column for each row, and `covariance` is multiplied by Z_95². With more than two classes,
    log(p / (1 − p)) is z_k − log Σ_{j≠k} e^{z_j}. The delta method gives its variance from its gradient, e_k − the
    softmax of the other classes.
    """
    logit_count, row_count = logits.shape
    if logit_count == 1:
        results = _apply_sigmoid(_SIGNS.dot(np.concatenate((logits, np.sqrt(np.abs(covariance))))))
        return results[:2].T, results[2:].T
    z = _prepend_first_class(logits.T)
    identity = np.eye(logit_count + 1, dtype=bool)[:, None]
    others = np.where(identity, -np.inf, z.T.copy()[..., None])  # other classes × rows × classes
    largest = others.max(axis=0)
    powers = np.exp(others - largest)
    totals = powers.sum(axis=0)
    gradient = (identity - powers / totals)[1:].transpose(1, 2, 0).copy()
    matrices = covariance.T.copy().reshape(row_count, logit_count, logit_count)
    margins = np.sqrt(np.abs(np.vecdot(gradient @ matrices, gradient)))
    centres = z - largest - np.log(totals)
    intervals = sigmoid(np.stack((centres - margins, centres + margins), axis=2))
    return softmax(z), intervals.reshape(row_count, 2 * (logit_count + 1))


def choose_classes(probabilities: Floats, threshold: float | None) -> Integers:
    """The positive class from the threshold up; with more than two classes, the likeliest."""
    if threshold is None:
        likeliest: Integers = probabilities.argmax(axis=1)
        return likeliest
    return (probabilities[:, 1] >= threshold).astype(np.intp)


def _prepend_first_class(logits: Floats) -> Floats:
    """Its logit against itself is 0."""
    padded = np.zeros((len(logits), logits.shape[1] + 1))
    padded[:, 1:] = logits
    return padded


class Predictor:
    """`cells_per_row` counts the weights and covariances that a row reads, as a measure of its cost."""

    def __init__(self, model: ModelArtifact) -> None:
        self.model = model
        self.validator = Validator(model.features)
        self.encoder = Encoder(model.features, model.encoding)
        self.weights = np.array(model.weights)
        self._linear_map = LinearMap(self.weights, self.encoder.dense_columns)

        checker = RangeChecker(model, self.validator)
        self.warnings = list_warnings(model, checker.ranges)
        self._compute_warning_mask = checker.compute_mask

        dense_count = len(self.encoder.dense_columns)
        nonzero_count = dense_count + self.encoder.sparse_count
        widest_row = max(nonzero_count, len(model.classes) ** 2, dense_count * len(self.weights) ** 2)
        self._rows_per_chunk = max(1, _CELLS_PER_PREDICTION_CHUNK // widest_row)
        self.cells_per_row = len(self.weights) * nonzero_count
        self.interval_classes: list[str] = []
        self._covariance = None
        if model.covariance is not None:
            self._covariance = LogitCovariance(model, model.covariance, self.encoder, Z_95**2)
            self.interval_classes = model.classes if model.positive is None else [model.positive]
            self.cells_per_row += self._covariance.cells_per_row

    def predict(self, values: Floats, threshold: float | None = None, *, intervals: bool = True) -> Predictions:
        """`values` are rows that the validator accepts."""
        warning_mask = self._compute_warning_mask(values)
        if warning_mask is not None:
            self._check_finite(values)
        return self._predict_rows(values, warning_mask, threshold, intervals)

    def predict_valid_rows(
        self, values: Floats, threshold: float | None = None, *, intervals: bool = True
    ) -> tuple[Predictions, Booleans | None]:
        """Validate `values`, and predict the valid rows. The mask has the rejected rows; None if there are none."""
        values = self.validator.replace_sentinels(values)
        warning_mask = self._compute_warning_mask(values)
        # A value in its supported range is within its bounds, so most rows need no second comparison.
        if warning_mask is not None or self.validator.has_fractions(values):
            is_invalid = self.validator.validate(values)[1]
            if is_any(is_invalid):
                is_rejected = np.logical_or.reduce(is_invalid, axis=1)
                values = values.T.compress(~is_rejected, axis=1).T
                return self._predict_rows(values, self._compute_warning_mask(values), threshold, intervals), is_rejected
        return self._predict_rows(values, warning_mask, threshold, intervals), None

    def explain(self, predictions: Predictions) -> Explanation:
        has_missing = predictions.warning_mask is not None
        return self._explainer.explain(predictions.values, predictions.probabilities, has_missing=has_missing)

    def find_reasons(self, predictions: Predictions, count: int) -> Reasons:
        """The model must have reasons. A row gets at most one for each field."""
        has_missing = predictions.warning_mask is not None
        return self._reason_finder.find_reasons(predictions.values, predictions.design, count, has_missing=has_missing)

    def compute_points(self, predictions: Predictions) -> Floats:
        """The model must have a point scale."""
        (offset, factor), probabilities = self._point_line, predictions.probabilities
        points: Floats = offset + factor * np.log(probabilities[:, 1] / probabilities[:, 0])
        return points

    @cached_property
    def _point_line(self) -> tuple[Floats, Floats]:
        assert self.model.points is not None
        return np.array(self.model.points.offset), np.array(-self.model.adverse_sign * self.model.points.factor)

    @cached_property
    def _reason_finder(self) -> ReasonFinder:
        return ReasonFinder(self.model, self.encoder)

    @cached_property
    def _explainer(self) -> Explainer:
        return Explainer(self.model, self.encoder)

    def _predict_rows(
        self, values: Floats, warning_mask: Booleans | None, threshold: float | None, intervals: bool
    ) -> Predictions:
        has_missing, row_count = warning_mask is not None, len(values)
        if 0 < row_count <= self._rows_per_chunk:
            probabilities, bounds, design = self._predict_chunk(values, has_missing, intervals)
        else:
            design = None
            probabilities = np.empty((row_count, len(self.model.classes)), order="F")
            bounds = np.empty((row_count, 2 * len(self.interval_classes) * intervals), order="F")
            for rows in split_rows(row_count, self._rows_per_chunk):
                probabilities[rows], bounds[rows], _ = self._predict_chunk(values[rows], has_missing, intervals)
        predicted = choose_classes(probabilities, self.model.resolve_threshold(threshold))
        return Predictions(
            values, probabilities, predicted, bounds, warning_mask, design if row_count <= _MAX_KEPT_ROW_COUNT else None
        )

    def _predict_chunk(self, values: Floats, has_missing: bool, intervals: bool) -> tuple[Floats, Floats, Design]:
        variables = self.encoder.derive(values)
        design = self.encoder.encode_variables(variables, has_missing=has_missing).to_row_major()
        logits = self._linear_map.apply(design)
        if not intervals or self._covariance is None:
            return compute_probabilities(logits.T), np.empty((len(values), 0)), design
        return *_compute_intervals(logits, self._covariance.compute(design, variables if has_missing else None)), design

    def _check_finite(self, values: Floats) -> None:
        """An invalid NaN or infinity would be read as class 0."""
        is_finite = np.isfinite(values)
        for index in np.flatnonzero(~is_finite.all(axis=0)).tolist():
            feature = self.model.features[index]
            if not feature.nullable or np.isinf(values[:, index]).any():
                raise InputError(f"{feature.name} is missing or infinite, but must be {feature.expectation}.")
