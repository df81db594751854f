"""A date, with or without a time. No term reads it: terms read the variables in `derived`."""

import math
import re
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime, time, timedelta
from functools import lru_cache
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from logitserve.model.features.base import BaseFeature, Floats, JsonValue, Schema, Violation
from logitserve.model.names import normalize_level

SECONDS_PER_DAY = 86_400
POSIX_FIRST_YEAR = 1969

_EPOCH = datetime(1970, 1, 1)
_SECOND = timedelta(seconds=1)
_BOUNDS = float((datetime.min - _EPOCH) // _SECOND), float((datetime.max - _EPOCH) // _SECOND)
_MAX_TEXT_LENGTH = 80
_SEPARATORS = re.compile(r"[-/., ]+")
_CLOCK = re.compile(
    r"(?:,? +|T|:)(\d\d?)(:\d\d(?::\d\d(?:\.\d+)?)?) ?(?:([AP])M)? ?(?:(Z|UTC|GMT)|([-+]\d\d(?::?\d\d)?))?$",
    re.IGNORECASE,
)


def parse_iso(text: str) -> datetime | None:
    """A month, such as 2024-01, stands for its first day."""
    if len(text) > 8 and text[:9].isdigit():  # Python takes any character, even a digit, between the day and the hour.
        return None
    try:
        return datetime.fromisoformat(f"{text}-01" if len(text) == 7 else text)
    except ValueError:
        return None


def split_clock(text: str) -> tuple[str, re.Match[str] | None]:
    """The text of the day, and the time that follows it."""
    clock = _CLOCK.search(text)
    return text[: clock.start()] if clock else text, clock


def parse_date(text: str, date_format: str | None, first_year: int = POSIX_FIRST_YEAR) -> datetime | None:
    """ISO 8601, or else `date_format`. A format with no hour may be followed by a time, such as 9:30 PM."""
    text, date_format = text.strip(), date_format or "%Y-%m-%d"
    if (moment := parse_iso(text)) or len(text) > _MAX_TEXT_LENGTH:
        return moment
    if "%H" in date_format or "%I" in date_format:
        return _parse_format(text, date_format, first_year)
    day_text, clock = split_clock(text)
    day = _parse_day(day_text, date_format, first_year)
    if day is None or clock is None:
        return day
    hour, minutes, half, utc, offset = clock.groups()
    if half and int(hour) > 12:
        return None
    hour = int(hour) % 12 + 12 * (half.upper() == "P") if half else int(hour)
    try:
        return datetime.combine(day, time.fromisoformat(f"{hour:02}{minutes}{'Z' if utc else offset or ''}"))
    except ValueError:
        return None


@lru_cache(1 << 14)  # Timestamps repeat their days.
def _parse_day(text: str, date_format: str, first_year: int) -> datetime | None:
    """Any separator matches any other, since a spreadsheet rewrites them in only some of its cells."""
    return _parse_format(_SEPARATORS.sub("-", text), _SEPARATORS.sub("-", date_format), first_year)


def _parse_format(text: str, date_format: str, first_year: int) -> datetime | None:
    try:
        moment = datetime.strptime(text, date_format)
        return moment.replace(first_year + (moment.year - first_year) % 100) if "%y" in date_format else moment
    except ValueError:
        return None


def check_date_format(date_format: str) -> None:
    """Raises `ValueError` unless `parse_date` reads back what the format writes."""
    moment = datetime(2001, 2, 3, 4, 5, 6, tzinfo=UTC)
    try:
        parsed = parse_date(moment.strftime(date_format), date_format) if re.search("%[YyG]", date_format) else None
    except re.PatternError:  # A directive is repeated.
        parsed = None
    if parsed is None or parsed.date() not in (moment.date(), moment.date().replace(day=1)):
        raise ValueError(
            f'format needs a year and a month, as in "%d/%m/%Y", and cannot reorder ISO 8601, got "{date_format}"'
        )


class Date(BaseFeature):
    type: Literal["date"] = "date"
    format: str | None = Field(default=None, description="How files write it, as for strptime. ISO 8601 always works.")
    first_year: int = Field(default=POSIX_FIRST_YEAR, description="A two-digit year is in the century from this one.")
    has_time: bool = Field(default=False, description="Whether the training values had a time of day.")
    has_offset: bool = Field(
        default=False,
        description="Whether every value needs a UTC offset, and is converted to UTC. "
        "Otherwise the clock is read as written.",
    )

    @property
    def json_type(self) -> Any:
        return str

    @property
    def tensor_datatype(self) -> Literal["BYTES"]:
        return "BYTES"

    @property
    def bounds(self) -> tuple[float, float]:
        return _BOUNDS

    def decode_json(self, value: object) -> float:
        if not isinstance(value, str):
            return math.nan if value is None else math.inf
        return self._decode_moment(value, parse_iso(value.strip()))

    def decode_text(self, text: str) -> float:
        return self._decode_moment(text, parse_date(text, self.format, self.first_year))

    def _decode_moment(self, text: str, moment: datetime | None) -> float:
        """Fractions of a second are dropped, so that every interface computes with exact integers."""
        # `missing` may list a valid date, such as 1900-01-01.
        if (moment is None or self.missing) and normalize_level(text) in self.missing_keys:
            return math.nan
        if moment is None or (self.has_offset and moment.tzinfo is None):
            return math.inf
        if moment.tzinfo is None:
            elapsed = moment - _EPOCH
        else:
            elapsed = moment - _EPOCH.replace(tzinfo=UTC if self.has_offset else moment.tzinfo)
        return float(elapsed.days * SECONDS_PER_DAY + elapsed.seconds)

    def encode_json(self, value: float) -> JsonValue:
        text = (_EPOCH + timedelta(seconds=value)).isoformat()
        return f"{text}Z" if self.has_offset else text if self.has_time else text.removesuffix("T00:00:00")

    def find_violation(self, value: float) -> Violation:
        return Violation("date_type", f"but must be {self.expectation}.")

    @property
    def expectation(self) -> str:
        if self.has_offset:
            return "a time with its UTC offset, such as 2001-12-31T14:30:00+01:00"
        text = "a time such as 2001-12-31T14:30:00" if self.has_time else "a date such as 2001-12-31"
        return f"{text} (in a file, also {datetime(2001, 12, 31):{self.format}})" if self.format else text

    def build_schema(self) -> Schema:
        if self.has_time and not self.has_offset:  # JSON Schema's date-time needs an offset.
            return {"type": "string", "pattern": r"^\d{4}-\d\d-\d\d"}
        return {"type": "string", "format": "date-time" if self.has_offset else "date"}

    def describe_values(self) -> str:
        return f"{self.label}. In ISO 8601: {self.expectation}."

    def summarize(self) -> str:
        kind = "date and time, in UTC" if self.has_offset else "date and time" if self.has_time else "date"
        return f"{kind}, written as {self.format}" if self.format else kind

    def choose_example(self, column: Floats, counts: Floats | None) -> None:
        """A date may be a birthday."""
        return

    def generate_values(self, rng: np.random.Generator, row_count: int) -> Floats:
        """Two dates are up to two years apart, and some are in a leap year."""
        return 10_957.0 * SECONDS_PER_DAY + rng.integers(731 * SECONDS_PER_DAY, size=row_count)

    def _list_narrowings(self, new: Self) -> Iterator[str]:
        if new.has_offset != self.has_offset:
            yield f"{self.name} {'now needs' if new.has_offset else 'no longer applies'} a UTC offset"
        if self.format not in (None, new.format):
            yield f"the format of {self.name} changes from {self.format} to {new.format or 'ISO 8601'}"

    @property
    def seen_range(self) -> tuple[float, float]:
        return _BOUNDS

    def list_bin_labels(self, edges: Sequence[float]) -> list[str]:
        """New rows always have later dates, so only the share of missing values can drift."""
        return ["any"]

    def assign_bins(self, edges: Sequence[float], column: Floats) -> NDArray[Any]:
        return np.zeros(len(column), dtype=np.intp)

    def list_bin_bounds(self, edges: Sequence[float]) -> list[float]:
        return [_BOUNDS[1]]
