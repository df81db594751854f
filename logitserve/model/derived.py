"""The variables that are derived from dates. To terms, each is an ordinary category or number."""

from collections.abc import Sequence
from itertools import combinations
from typing import Annotated, Literal, Self

import numpy as np
from pydantic import Field

from logitserve.model.features import Category, Date, Feature, Floats, Number
from logitserve.model.features.date import SECONDS_PER_DAY

_WEEKDAYS = ["Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday"]
_MONTHS = ["Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec"]
_TWO_YEARS = 699  # days, from the first day of a month to that of the 24th
EPOCH_WEEKDAY = _WEEKDAYS.index("Thursday")


class Weekday(Category):
    has_drift = False  # The rows of one day have one weekday.

    part: Literal["weekday"] = "weekday"
    date: str

    @classmethod
    def from_date(cls, date: Date) -> Self:
        name, label = f"weekday({date.name})", f"Weekday of {date.label}"
        return cls(name=name, label=label, nullable=date.nullable, date=date.name, levels=_WEEKDAYS, reference="Monday")

    @property
    def sources(self) -> tuple[str]:
        return (self.date,)

    def compute(self, *columns: Floats) -> Floats:
        return (np.floor(columns[0] / SECONDS_PER_DAY) + EPOCH_WEEKDAY) % 7


class Month(Category):
    has_drift = False

    part: Literal["month"] = "month"
    date: str

    @classmethod
    def from_date(cls, date: Date) -> Self:
        name, label = f"month({date.name})", f"Month of {date.label}"
        return cls(name=name, label=label, nullable=date.nullable, date=date.name, levels=_MONTHS, reference="Jan")

    @property
    def sources(self) -> tuple[str]:
        return (self.date,)

    def compute(self, *columns: Floats) -> Floats:
        months = columns[0].astype("datetime64[s]").astype("datetime64[M]").astype(np.int64)
        return np.where(np.isfinite(columns[0]), months % 12, np.nan)


class Hour(Number):
    has_drift = False

    part: Literal["hour"] = "hour"
    date: str

    @classmethod
    def from_date(cls, date: Date) -> Self:
        name, label = f"hour({date.name})", f"Hour of {date.label}{' (UTC)' if date.has_offset else ''}"
        return cls(name=name, label=label, nullable=date.nullable, date=date.name, whole=True)

    @property
    def sources(self) -> tuple[str]:
        return (self.date,)

    def compute(self, *columns: Floats) -> Floats:
        return np.floor(columns[0] / 3600) % 24


class DaysBetween(Number):
    """If `whole`, it counts calendar days. Otherwise both dates have times, and it includes the fraction of a day."""

    part: Literal["days"] = "days"
    start: str
    end: str

    @classmethod
    def from_dates(cls, start: Date, end: Date) -> Self:
        return cls(
            name=f"days({start.name},{end.name})",
            label=f"Days from {start.label} to {end.label}",
            nullable=start.nullable or end.nullable,
            start=start.name,
            end=end.name,
            whole=not (start.has_time and end.has_time),
        )

    @property
    def sources(self) -> tuple[str, str]:
        return self.start, self.end

    def compute(self, *columns: Floats) -> Floats:
        start, end = columns
        if self.whole:
            return np.floor(end / SECONDS_PER_DAY) - np.floor(start / SECONDS_PER_DAY)
        return (end - start) / SECONDS_PER_DAY


Derived = Annotated[Weekday | Month | Hour | DaysBetween, Field(discriminator="part")]


def list_date_variables(features: Sequence[Feature], values: Floats) -> list[Derived]:
    """The candidates for a model of the training `values`. None of them stands in for the absolute date."""
    pairs = zip(features, values.T, strict=True)
    dates = [(each, column) for each, column in pairs if isinstance(each, Date) and _varies(column)]
    candidates: list[Derived] = []
    for date, column in dates:
        days = np.unique(np.floor(column[~np.isnan(column)] / SECONDS_PER_DAY))
        # A part of the calendar must recur. The weekday of the first of each month would only name the month.
        if days[-1] - days[0] >= 13 and np.diff(days).min() < 7:
            candidates.append(Weekday.from_date(date))
        if days[-1] - days[0] >= _TWO_YEARS:
            candidates.append(Month.from_date(date))
        if date.has_time:
            candidates.append(Hour.from_date(date))
    for (first, start), (second, end) in combinations(dates, 2):
        is_reversed = np.count_nonzero(end < start) > np.count_nonzero(end > start)
        candidates.append(DaysBetween.from_dates(*((second, first) if is_reversed else (first, second))))
    columns = Deriver(features, candidates).append_columns(values).T[len(features) :]
    return [_set_range(each, column) for each, column in zip(candidates, columns, strict=True) if _varies(column)]


def _varies(column: Floats) -> bool:
    return bool(np.fmin.reduce(column) < np.fmax.reduce(column))


def _set_range(variable: Derived, column: Floats) -> Derived:
    training_range = float(np.nanmin(column)), float(np.nanmax(column))
    return variable.model_copy(update={"training_range": training_range}) if variable.is_number else variable


class Deriver:
    """From `values` to the matrix of variables, which has the features and then `derived`."""

    def __init__(self, features: Sequence[Feature], derived: Sequence[Derived]) -> None:
        indices = {feature.name: index for index, feature in enumerate(features)}
        self._sources = [(variable, [indices[name] for name in variable.sources]) for variable in derived]

    def append_columns(self, values: Floats) -> Floats:
        """`values` itself if nothing is derived. An infinite date gives NaN or infinity."""
        if not self._sources:
            return values
        feature_count = values.shape[1]
        columns = np.empty((feature_count + len(self._sources), len(values)))
        columns[:feature_count] = values.T
        with np.errstate(invalid="ignore"):
            for index, (variable, sources) in enumerate(self._sources, feature_count):
                columns[index] = variable.compute(*map(columns.__getitem__, sources))
        return columns.T
