"""The keywords of the Python API, as type checkers, editors and `help()` see them.

Each `TypedDict` lists the fields of one `Options` class, and a test compares the two. None means not given.
"""

import inspect
import os
from annotationlib import Format
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Literal, Protocol, TypedDict

from logitserve.options import Options

if TYPE_CHECKING:
    import polars as pl


class IndexedFrame(Protocol):
    """A pandas or Dask DataFrame."""

    @property
    def loc(self) -> object: ...


class ArrowTable(Protocol):
    """A polars DataFrame, or any other table that exports Arrow data."""

    def __arrow_c_stream__(self) -> object: ...


type FilePath = str | os.PathLike[str]
type TableSource = FilePath | bytes | IndexedFrame | ArrowTable | pl.LazyFrame
type Names = str | Sequence[str] | None
type Value = str | float


class ReadKeywords(TypedDict, total=False):
    map: Mapping[str, str] | Names
    columns: Names
    absent: Names
    skip_rows: int | None
    missing: Value | Sequence[Value] | None
    sheet: str | None
    encoding: str | None
    percent: Mapping[str, str] | Names
    decimal: Literal["point", "comma"] | None


class SourceKeywords(ReadKeywords, total=False):
    query: str | None
    scheduler: str | None


class WriteKeywords(TypedDict, total=False):
    dialect: Literal["standard", "input"] | None


class PredictKeywords(TypedDict, total=False):
    threshold: float | None
    explain: bool | None
    reasons: int | None


class EvaluationKeywords(TypedDict, total=False):
    target: str | None
    by: str | None
    against: str | None
    against_column: str | None
    threshold: float | None
    adverse: Value | None
    report: FilePath | None


class ColumnKeywords(TypedDict, total=False):
    target: str | None
    positive: Value | None
    description: str | None
    id: str | None
    drop: Names
    keep: Names
    category: Names
    date: Names
    reference: Names
    count: str | None
    weight: str | None
    time: str | None


class TrainingKeywords(TypedDict, total=False):
    terms: Literal["auto", "linear", "scorecard"] | None
    spline: Names
    interaction: Names
    linear: Names
    increasing: Names
    decreasing: Names
    threshold: float | None
    sensitivity: float | None
    cost_ratio: float | None
    prevalence: float | None
    adverse: Value | None
    points: str | None
    l2: float | None
    trainer: Literal["gd", "sklearn"] | None
    learning_rate: float | None
    iterations: int | None
    seed: int | None
    max_weights: int | None


class RecalibrationKeywords(TypedDict, total=False):
    method: Literal["intercept", "slope"] | None
    target: str | None


class ImportKeywords(TypedDict, total=False):
    target: str | None
    threshold: float | None
    description: str | None


class CoefficientKeywords(TypedDict, total=False):
    classes: str | Sequence[Value] | None


class ExportKeywords(TypedDict, total=False):
    format: Literal["sql", "table"] | None
    dialect: Literal["duckdb", "postgres", "postgresql", "sqlite", "spark", "bigquery", "snowflake"] | None
    table: str | None
    explain: bool | None
    reasons: int | None


def document_options[Function: Callable[..., object]](*groups: type[Options]) -> Callable[[Function], Function]:
    """Make `help()` show each option of `groups` with its description, in place of `**options`."""
    fields = {name: field for group in groups for name, field in group.model_fields.items()}

    def decorate(function: Function) -> Function:
        signature = inspect.signature(function, annotation_format=Format.STRING)
        *parameters, _ = signature.parameters.values()
        parameters += [inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None) for name in fields]
        vars(function)["__signature__"] = signature.replace(parameters=parameters)
        descriptions = "\n".join(f"{name}: {field.description}" for name, field in fields.items())
        function.__doc__ = f"{inspect.getdoc(function)}\n\n{descriptions}"
        return function

    return decorate
