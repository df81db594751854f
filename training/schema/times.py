"""Columns of dates, and the one that orders the rows in time."""

import re
from dataclasses import dataclass

import numpy as np
import polars as pl

from logitserve.exceptions import InputError
from logitserve.model.features import Floats
from logitserve.tables.decoder import Decoder, format_text
from logitserve.training.schema import patterns
from logitserve.training.schema.column_profile import ColumnProfile

_DATE_FORMATS = ["%Y-%m-%d", "%d-%m-%Y", "%m-%d-%Y", "%d-%B-%Y", "%B-%d-%Y", "%Y-%m", "%m-%Y", "%B-%Y"]
_TIME_FORMATS = ["", "-%H:%M", "-%H:%M:%S%.f", "-%H:%M:%S%.f%#z", "-%I:%M-%p", "-%I:%M:%S-%p"]
_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)(r?uary|ch|il|e|y|ust|t|t?ember|ober)?\.?"
_DATE = (
    r"(?i)^([a-z]{3,9},? )?(\d{4}[-/.]\d{1,2}[-/.]\d{1,2}($|[ t])|\d{1,2}[-/.]\d{1,2}[-/.]\d{2,4}($|[ ,])"
    rf"|(19|20)\d\d[-/][01]\d$|\d{{1,2}}\w{{0,2}}[-. /]*{_MONTH}([-, /]*\d{{2,4}}|$)|{_MONTH}[- /]\d{{1,4}}($|\S| \d)"
    r"|[0-3]?\d [0-3]?\d (19|20)\d\d$|\d{1,2}:\d\d(:\d\d(\.\d+)?)?( ?[ap]m)?$)"
)
_DATE_NAME = re.compile(r"(.+_)?(date|dob|datum|fecha|timestamp)(_.+)?|.+date")


def holds_dates(column: ColumnProfile) -> bool:
    """Under a date's name, numbers count too: 20240131, a count of days, or Unix time."""
    values, ranges = column.finite_values, [(19000101, 21001231), (10000, 70000), (1e8, 5e12)]
    has_range = len(values) > 0 and any(low <= values.min() and values.max() <= high for low, high in ranges)
    return bool(has_range and _DATE_NAME.fullmatch(column.name)) or column.compute_share(_DATE) > 0.5


def may_hold_dates(column: ColumnProfile) -> bool:
    """Whether integers under any other name are like 20240131, or a spreadsheet's days of this century."""
    values = column.finite_values
    is_day_count = column.is_integer and values.min() >= 36526 and values.max() <= 51135 and (values % 10).any()
    is_amount = patterns.QUANTITY_NAME.fullmatch(column.name) and not re.search("day|time", column.name)
    return (is_day_count and not is_amount) or column.compute_share(r"^(19\d|20[0-3])\d(0[1-9]|1[0-2])[0-3]\d$") == 1


@dataclass(frozen=True)
class TimeFormat:
    date_format: str | None  # None for numbers, such as years

    @classmethod
    def infer(cls, column: ColumnProfile) -> TimeFormat:
        parsed = {pattern: _parse_dates(column.texts, pattern) for pattern in _DATE_FORMATS}
        best = max(parsed, key=lambda pattern: np.isfinite(parsed[pattern]).sum())
        parsed_count = np.isfinite(parsed[best]).sum()
        if parsed_count <= len(column.finite_values):
            return cls(None)
        order = np.argsort(parsed[best])
        for times in parsed.values():
            if np.isfinite(times).sum() == parsed_count and (np.diff(times[order]) < 0).any():
                raise InputError(
                    f'{column.label} holds dates such as "{column.texts[0]}", whose day and month cannot be told '
                    "apart. Write them as 2024-01-31."
                )
        return cls(best)

    def decode(self, column: pl.Series, decoder: Decoder) -> Floats:
        """Not finite where a cell is missing or invalid."""
        if self.date_format is None:
            return decoder.decode_numbers(column).values
        return _parse_dates(format_text(column), self.date_format)


def _parse_dates(texts: pl.Series, date_format: str) -> Floats:
    text = pl.first().str.strip_chars().str.replace_all(r"[-/, ]+|\b\.(\d+)\.", "-${1}-").str.replace_all("--", "-")
    text = text.str.replace(r"(\d)T(\d)", "${1}-${2}")
    times = [text.str.to_datetime(date_format + time, strict=False).dt.epoch("ms") for time in _TIME_FORMATS]
    return texts.to_frame().select(pl.coalesce(times).cast(pl.Float64)).to_series().to_numpy()
