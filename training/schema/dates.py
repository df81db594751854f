"""Columns of dates, and the one that orders the rows in time."""

import re
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Any

import numpy as np

from logitserve.exceptions import InputError
from logitserve.messages import Option, join_messages
from logitserve.model.features import Date
from logitserve.model.features.date import parse_date
from logitserve.tables.dates import build_date_feature, find_date_formats
from logitserve.training.schema import patterns
from logitserve.training.schema.column_profile import ColumnProfile
from logitserve.training.schema.options import ColumnConfig
from logitserve.training.schema.questions import make_column_error

_DOTTED_MONTH = r"^(0?[1-9]|1[0-2])\.(19|20)\d\d?$"  # A column of floats writes 10.2020 as 10.202.
_COMPACT_DATE = r"^(19\d|20[0-3])\d(0[1-9]|1[0-2])[0-3]\d$"
_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)(r?uary|ch|il|e|y|ust|t|t?ember|ober)?\.?"
_DATE = (
    r"(?i)^([a-z]{3,9},? )?(\d{4}[-/.]\d{1,2}[-/.]\d{1,2}($|[ t])|\d{1,2}[-/.]\d{1,2}[-/.]\d{2,4}($|[ ,])"
    rf"|(19|20)\d\d[-/][01]\d$|\d{{1,2}}\w{{0,2}}[-. /]*{_MONTH}([-, /]*\d{{2,4}}|$)|{_MONTH}[- /]\d{{1,4}}($|\S| \d)"
    r"|[0-3]?\d [0-3]?\d (19|20)\d\d$|\d{1,2}:\d\d(:\d\d(\.\d+)?)?([ :]?[ap]m)?$|\d{4} ?[年년])"
)
_DATE_NAME = re.compile(r"(.+_)?(date|dob|datum|fecha|timestamp)(_.+)?|.+date")


def holds_dates(column: ColumnProfile) -> bool:
    """Under a date's name, numbers count too: 20240131, a count of days, or Unix time."""
    values, ranges = column.finite_values, [(19000101, 21001231), (10000, 70000), (1e8, 5e12)]
    has_range = len(values) > 0 and any(low <= values.min() and values.max() <= high for low, high in ranges)
    is_dotted_month = column.compute_share(_DOTTED_MONTH) == 1 and column.compute_share(r"\.\d{4}$") > 0.5
    return bool(has_range and _DATE_NAME.fullmatch(column.name)) or is_dotted_month or column.compute_share(_DATE) > 0.5


def may_hold_dates(column: ColumnProfile) -> bool:
    """Whether integers under any other name are like 20240131, or a spreadsheet's days of this century."""
    values = column.finite_values
    is_day_count = column.is_integer and values.min() >= 36526 and values.max() <= 51135 and (values % 10).any()
    is_amount = patterns.QUANTITY_NAME.fullmatch(column.name) and not re.search("day|time", column.name)
    return (is_day_count and not is_amount) or column.compute_share(_COMPACT_DATE) == 1


def infer_date(column: ColumnProfile, config: ColumnConfig, /, **keys: Any) -> Date:
    """`keys` are further attributes of the feature. Raises `InputError` unless the column has one format."""
    texts = column.texts.to_list()
    formats = find_date_formats(texts) if config.format is None else [config.format]
    if len(formats) != 1:
        raise _make_format_question(column.label, formats, "date")
    feature = build_date_feature(texts, formats[0], **keys)
    now, seconds = datetime.now(UTC).timestamp(), map(feature.decode_text, texts)
    # Future dates may be days of birth, or of maturity.
    if "%y" in (feature.format or "") and np.mean([now < each < np.inf for each in seconds]) > 0.5:
        message = f"{column.label} has two-digit years that may be of either century. Write them with four digits."
        raise make_column_error(column.label, message)
    return feature


def infer_time(column: ColumnProfile, config: ColumnConfig) -> Date | None:
    """How the column that orders the rows writes its dates. None if it holds numbers, such as years."""
    texts = column.texts.to_list()
    formats = find_date_formats(texts) if config.format is None else [config.format]
    if config.format is None and 2 * len(column.finite_values) > len(texts):
        if column.compute_share(_DOTTED_MONTH) == 1:
            formats = ["%m.%Y"]
        elif not formats or not all(parse_date(text, formats[0]) for text in texts):
            return None
    dates = [build_date_feature(texts, each, name=column.name, label=column.label) for each in formats]
    orders = {np.argsort(list(map(date.decode_text, texts)), kind="stable").tobytes() for date in dates}
    if len(orders) > 1:
        raise _make_format_question(column.label, formats, "time")
    return dates[0] if dates else None


def _make_format_question(label: str, formats: Sequence[str | None], option: str) -> InputError:
    """It quotes no cell, which may be a birthday."""
    if formats:
        choices = join_messages(" or ", [t"{Option(option, f'{label}={each}')}" for each in formats])
        message = t"{label} holds dates whose day and month cannot be told apart. Pass {choices}."
    else:
        example = Option(option, f"{label}=%d/%m/%Y")
        message = (
            t"{label} holds no dates in a known format. Write them as 2024-01-31, "
            t"or give their format for strptime, as in {example}."
        )
    return make_column_error(label, message)
