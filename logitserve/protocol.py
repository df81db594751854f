"""The HTTP contract, declared once for the service, its OpenAPI document and the client."""

from datetime import datetime
from typing import Annotated, Any, NotRequired, TypedDict

from pydantic import BaseModel, ConfigDict, Field

from logitserve import exceptions
from logitserve.messages import Message, Option
from logitserve.model.artifact import Estimate, Histogram, ImportSummary, Provenance, Recalibration, TrainingSummary
from logitserve.model.coefficients import Coefficient
from logitserve.model.decisions import PointScale
from logitserve.model.derived import Derived
from logitserve.model.effects import Effect
from logitserve.model.features import Feature
from logitserve.model.prediction_warnings import PredictionWarning
from logitserve.options import Probability

ERROR_STATUSES: dict[type[exceptions.LogitserveError], int] = {
    exceptions.AuthenticationError: 401,
    exceptions.NotFoundError: 404,
    exceptions.RequestTimeoutError: 408,
    exceptions.CorruptModelError: 409,
    exceptions.LimitExceededError: 413,
    exceptions.UnsupportedFormatError: 415,
    exceptions.InputError: 422,
    exceptions.ServiceUnavailableError: 503,
}

XLSX = "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet"
PARQUET = "application/vnd.apache.parquet"

type RowId = str | int
type Interval = Annotated[list[Probability], Field(min_length=2, max_length=2, description="95%: low, then high.")]


class OptionReference(TypedDict):
    """An option that a message refers to. A null `value` refers to the option itself."""

    name: str
    value: str | bool | float | None


type MessageParts = list[str | list[OptionReference]]


class ProblemDetail(TypedDict):
    """One cause of a rejection: its location, message and type."""

    loc: list[str | int]
    msg: str
    type: str
    ctx: NotRequired[dict[str, Any]]


def serialize_message(message: Message) -> MessageParts:
    """For `ctx.parts`: the message as data, so that a client can write the options in its own syntax."""
    return [
        part if isinstance(part, str) else [OptionReference(name=option.name, value=option.value) for option in part]
        for part in message.parts
    ]


def deserialize_message(parts: MessageParts) -> Message:
    return Message(*(part if isinstance(part, str) else t"{[Option(**option) for option in part]}" for part in parts))


class Response(BaseModel):
    """Unknown fields are ignored, so that a client can read a newer service."""

    model_config = ConfigDict(frozen=True, defer_build=True, validate_by_name=True, serialize_by_alias=True)


class ErrorResponse(Response):
    detail: str
    ctx: dict[str, Any] = {}


class ValidationErrorResponse(Response):
    detail: list[ProblemDetail]


class Explanation(Response):
    """log(p of `class` / p of `versus`) = `baseline` + the sum of `contributions`."""

    class_: str = Field(alias="class")
    versus: str
    baseline: float
    contributions: dict[str, float] = Field(description="By field, relative to the average training row.")


class Reason(Response):
    field: str
    reason: str = Field(description="The field's `reason`, or else its label.")
    contribution: float = Field(description="To the adverse class's log-odds, relative to the average training row.")


class RowPrediction(Response):
    id: RowId | None = Field(default=None, description="The row's id, if it had one.")
    prediction: str
    probabilities: dict[str, Probability] = Field(description="By class.")
    intervals: dict[str, Interval] = Field(
        description="For the positive class, or for each of more than two. Empty if the model has no covariance."
    )
    warnings: list[PredictionWarning]
    points: float | None = Field(default=None, description="If the model has a point scale. More is better.")
    reasons: list[Reason] | None = Field(default=None, description="With `reasons=N`: at most N, the strongest first.")
    adverse: str | None = Field(default=None, description="With points or reasons: the class that they are about.")
    explanation: Explanation | None = Field(default=None, description="With `explain=true`.")


class RowError(Response):
    id: RowId | None = Field(default=None, description="The row's id, if it had one.")
    error: list[ProblemDetail]


class ModelReference(Response):
    model: str
    version: str
    threshold: float | None = Field(description="Null with more than two classes.")


class Prediction(ModelReference, RowPrediction):
    """The prediction for one row."""


class BatchPrediction(ModelReference):
    """One result for each row, in order."""

    failed: int = Field(description="The number of results that are errors.")
    results: list[RowPrediction | RowError]


class PlatformPredictions(Response):
    predictions: list[Prediction]


class Note(Response):
    """Something that was inferred from a file."""

    msg: str
    ctx: dict[str, Any] = {}


class FileColumn(Response):
    header: str | None = Field(description="Null if the file has no header row.")
    examples: list[str] = Field(description="Its cells in the first rows.")


class FileLayout(Response):
    columns: list[FileColumn]
    matches: dict[str, int] = Field(description="For each field that has a column, its index in `columns`.")
    suggestions: dict[str, int] = Field(description="Likely columns for other fields. They apply only through `map`.")
    sheet: str | None
    sheets: list[str]
    notes: list[Note]


class ModelSummary(Response):
    name: str
    version: str
    trained_at: datetime
    description: str
    classes: list[str]
    positive: str | None
    threshold: float | None
    metrics: dict[str, Estimate] = Field(description="On held-out rows, with 95% intervals. Empty if imported.")
    beats_baseline: bool | None = Field(
        description="False if, on held-out rows, it is no better than a model with no features. Null if imported."
    )


class ModelList(Response):
    models: list[ModelSummary]
    has_prediction_log: bool = Field(description="Whether predictions are logged, which monitoring requires.")


class ModelDetails(ModelSummary):
    versions: list[str] = Field(description="Every stored version, newest first.")
    target: str
    spellings: list[list[str]] = Field(description="Each way in which files write `classes`, in their order.")
    id_columns: list[str] = Field(description="The columns whose ids grouped the training rows.")
    features: list[Feature]
    derived: list[Derived] = Field(default=[], description="The variables that the model derives from its dates.")
    example: dict[str, bool | int | float | str]
    coefficients: list[Coefficient]
    effects: list[Effect] = Field(description="Of each field and interaction, the most important first.")
    histograms: dict[str, Histogram] = Field(description="Of the training rows, by field.")
    baseline: dict[str, float] = Field(description="The metrics of a model with no features.")
    training: TrainingSummary | None
    imported: ImportSummary | None
    recalibration: Recalibration | None = None
    adverse: str | None = Field(default=None, description="The class that counts against a person.")
    points: PointScale | None = None
    has_reasons: bool = Field(default=False, description="Whether predictions take the option `reasons`.")
    provenance: Provenance


class OutcomeReceipt(Response):
    stored: int = Field(description="The rows that are committed.")
    unmatched: int = Field(description="Those of the stored rows that match no logged prediction yet.")
    failed: int = Field(description="The rows without a valid id and outcome, or that need `predicted_on`.")
    errors: list[str] = Field(description="Why the first 10 of those failed.")
