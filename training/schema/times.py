"""The column that orders the rows in time."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from logitserve.exceptions import InputError
from logitserve.model.features import Floats
from logitserve.tables.decoder import Decoder, format_text
from logitserve.training.schema.column_profile import ColumnProfile

_DATE_FORMATS = ["%Y-%m-%d", "%d-%m-%Y", "%m-%d-%Y", "%d-%B-%Y", "%B-%d-%Y", "%Y-%m", "%m-%Y", "%B-%Y"]
_TIME_FORMATS = ["", "-%H:%M", "-%H:%M:%S%.f", "-%H:%M:%S%.f%#z", "-%I:%M-%p", "-%I:%M:%S-%p"]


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
