"""The contents of `model.json`: all that serving needs, and aggregates only."""

import binascii
import math
from datetime import datetime
from typing import Literal, Self

import numpy as np
from pydantic import Field, model_validator

from logitserve.messages import Option
from logitserve.model.decisions import PointScale, require_two_classes
from logitserve.model.encoding import Encoding, make_regressor_terms
from logitserve.model.features import Date, Feature, Floats, FrozenModel, Number
from logitserve.options import make_option_error

FORMAT_VERSION = 3


class Estimate(FrozenModel):
    """A value with its 95% interval."""

    value: float
    low: float
    high: float


class Histogram(FrozenModel):
    """The share of training rows in each bin of a number, or at each level; missing values come last."""

    edges: list[float]
    shares: list[float]
    range: tuple[float, float] | None = Field(default=None, description="Of the rows, if beyond that of training.")


class Covariance(FrozenModel):
    """A symmetric matrix. As JSON numbers it would be four times as large, and far slower to load."""

    lower_triangle: str = Field(repr=False, description="Row after row, as little-endian float64, in base64.")

    @classmethod
    def from_matrix(cls, matrix: Floats) -> Self:
        entries = matrix[np.tri(len(matrix), dtype=bool)].astype("<f8")
        return cls(lower_triangle=binascii.b2a_base64(entries.tobytes(), newline=False).decode())

    def to_matrix(self) -> Floats:
        entries = self.decode_entries()
        size = math.isqrt(2 * len(entries))
        matrix, is_lower = np.empty((size, size)), np.tri(size, dtype=bool)
        matrix[is_lower] = matrix.T[is_lower] = entries
        return matrix

    def decode_entries(self) -> Floats:
        return np.frombuffer(binascii.a2b_base64(self.lower_triangle, strict_mode=True), dtype="<f8")


class TrainingSummary(FrozenModel):
    """How the model was fitted and evaluated."""

    rows: int
    class_counts: dict[str, int]
    class_shares: list[float] = Field(default=[], description="Weighted, as the held-out metrics are.")
    terms: Literal["linear", "auto", "scorecard"] = "linear"
    trainer: Literal["newton", "gd", "sklearn"]
    l2: float | None = Field(description="Null where the penalties were learnt.")
    learning_rate: float | None
    iterations: int
    converged: bool
    threshold_rule: Literal["default", "threshold", "sensitivity", "cost_ratio"] = "default"
    sensitivity: float | None
    cost_ratio: float | None = None
    prevalence: float | None = Field(default=None, description="Of the population, if the table was sampled by class.")
    folds: int
    repeats: int
    seed: int
    covariance_type: Literal["model", "robust", "cluster"] = "model"
    group_count: int | None = None
    count_column: str | None = None
    weight_column: str | None = None
    time_column: str | None = None
    linear_metrics: dict[str, Estimate] = Field(default={}, description="Held-out metrics of the linear model.")
    effective_degrees: dict[str, float] = Field(
        default={},
        exclude_if=lambda degrees: not degrees,
        description="Where the penalties were learnt: the effective degrees of freedom of each field's terms.",
    )


class ImportSummary(FrozenModel):
    """Where an imported model came from."""

    source: Literal["scikit-learn", "coefficients"]
    rows: int | None = Field(default=None, description="Of the table that gave the schema and the histograms.")
    description: str = ""


class Recalibration(FrozenModel):
    """The log-odds are `intercept` + `slope` × those of the parent. The metrics and histograms are of this table."""

    method: Literal["intercept", "slope"]
    intercept: Estimate
    slope: Estimate | None
    rows: int
    class_counts: dict[str, int]
    class_shares: list[float] = Field(description="Weighted, as the held-out metrics are.")
    group_count: int | None
    folds: int


class Provenance(FrozenModel):
    """Where a version came from. Everything is null in a version of format 1 or 2."""

    data_sha256: str | None = Field(default=None, description="Of the table, if it was one file.")
    logitserve_version: str | None = None
    parent: str | None = Field(default=None, description="The version that this one recalibrates.")


class ModelArtifact(FrozenModel):
    format_version: int = FORMAT_VERSION
    name: str
    description: str
    trained_at: datetime
    provenance: Provenance = Field(default_factory=Provenance)
    target: str
    classes: list[str] = Field(min_length=2, description="Of two, the second is the positive one.")
    spellings: list[list[str]] = Field(description="Each way in which files write `classes`, in their order.")
    has_text_classes: bool = Field(default=False, description="Whether the labels were typed as text, such as '0'.")
    id_columns: list[str] = Field(default=[], description="The columns whose ids grouped the training rows.")
    threshold: float | None
    adverse: str | None = Field(default=None, description="The class that counts against a person, if it was named.")
    points: PointScale | None = None
    features: list[Feature] = Field(min_length=1)
    example: dict[str, bool | int | float | str]
    encoding: Encoding
    weights: list[list[float]] = Field(description="Log-odds of each later class against the first.")
    covariance: Covariance | None = Field(default=None, description="Of the weights, taken row after row.")
    metrics: dict[str, Estimate] = Field(default={}, description="On held-out rows. Empty for an imported model.")
    baseline: dict[str, float] = Field(default={}, description="The same metrics for a model with no features.")
    dominant_field: str | None = Field(default=None, description="A field that supplies most of the fit.")
    training: TrainingSummary | None = None
    imported: ImportSummary | None = None
    histograms: dict[str, Histogram] = Field(default={}, description="By variable.")
    recalibration: Recalibration | None = None
    probability_histograms: dict[str, Histogram] = Field(default={}, description="By class.")
    effective_rows: float | None = Field(
        default=None,
        description="(Σw)² / Σw² of the histograms' rows. If null, they ignore sampling weights.",
    )

    @property
    def positive(self) -> str | None:
        return self.classes[1] if len(self.classes) == 2 else None

    @property
    def adverse_class(self) -> str | None:
        return self.adverse or self.positive

    @property
    def adverse_sign(self) -> int:
        """The factor that turns log-odds of the positive class into those of the adverse class."""
        return 1 if self.adverse_class == self.positive else -1

    @property
    def has_reasons(self) -> bool:
        """Reasons need two classes, and an average training row."""
        return self.positive is not None and bool(self.encoding.means)

    @property
    def reason_texts(self) -> list[str]:
        return [feature.reason or feature.label for feature in self.features]

    @property
    def variables(self) -> dict[str, Feature]:
        """What terms read, by name: the features, and then what is derived from their dates."""
        return {each.name: each for each in (*self.features, *self.encoding.derived)}

    @property
    def reference_row_count(self) -> int:
        """The number of rows behind the histograms."""
        summary = self.recalibration or self.training or self.imported
        return (summary.rows or 0) if summary else 0

    def resolve_threshold(self, override: float | None) -> float | None:
        if override is None:
            return self.threshold
        if self.threshold is None:
            message = f"A threshold is for two classes. {self.name} has {len(self.classes)}, and the likeliest wins."
            raise make_option_error("threshold", message)
        return override

    def resolve_reason_count(self, count: int | None) -> int:
        if count and not self.has_reasons:
            require_two_classes("reasons", self.classes)
            message = t"{Option('reasons')} needs an average training row, but {self.name} was imported without data."
            raise make_option_error("reasons", message)
        return count or 0

    @model_validator(mode="after")
    def _check_shapes(self) -> Self:
        column_count, logit_count = self.encoding.column_count, len(self.classes) - 1
        if [len(row) for row in self.weights] != [column_count] * logit_count:
            raise ValueError("the weights do not fit the terms and classes")
        if len(self.encoding.means) not in (0, column_count):
            raise ValueError("the means do not fit the terms")
        if self.covariance is not None:
            entries, weight_count = self.covariance.decode_entries(), column_count * logit_count
            if len(entries) != math.comb(weight_count + 1, 2) or not np.isfinite(entries).all():
                raise ValueError("the covariance does not fit the weights, or is not finite")
        return self

    @model_validator(mode="after")
    def _check_encoding(self) -> Self:
        variables = self.variables
        for derived in self.encoding.derived:
            if not all(isinstance(variables.get(name), Date) for name in derived.sources):
                raise ValueError(f"{derived.name} is not derived from dates")
        for margin in (margin for term in self.encoding.terms for margin in term.margins):
            if margin.field not in variables or not margin.fits(variables[margin.field]):
                raise ValueError(f"the {margin.type} term of {margin.field} does not fit the features")
        numbers = {name: each for name, each in variables.items() if isinstance(each, Number)}
        imputed = {imputer.field for imputer in self.encoding.imputers}
        if not {name for name, each in numbers.items() if each.nullable or each.special} <= imputed <= numbers.keys():
            raise ValueError("the imputers do not fit the numbers that are nullable or have codes")
        regressor_count = sum((term.column_count for term in make_regressor_terms(self.features)), start=1)
        if any(len(imputer.weights) not in (0, regressor_count) for imputer in self.encoding.imputers):
            raise ValueError("the weights of the imputers do not fit the features")
        return self
