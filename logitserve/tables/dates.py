"""How a column writes its dates, from its distinct texts."""

import re
from collections.abc import Iterator, Sequence
from datetime import datetime, time
from itertools import product
from typing import Any

import numpy as np

from logitserve.model.features import Date
from logitserve.model.features.date import POSIX_FIRST_YEAR, parse_date, split_clock

_MAX_TESTED_TEXTS = 2000
_TOKEN = re.compile(r"(\d+|[^\W\d_]+)")
_DIGIT_DIRECTIVES = {1: ["%d", "%m"], 2: ["%d", "%m", "%y"], 4: ["%Y"], 6: ["%Y%m"], 8: ["%d%m%Y", "%m%d%Y"]}
_WORD_DIRECTIVES = ["%b", "%B", "%a", "%A"]
# The directives of a format, in order. A month needs a name or a year of four digits, so that 10/12 is no date.
_ORDER = re.compile(r"[aA]?(d[mbB][Yy]|[mbB]d[Yy]|[Yy][mbB]d|Y[mbB]|mY|[bB][Yy])")


def find_date_formats(texts: Sequence[str]) -> list[str | None]:
    """The formats that read the most of `texts`, one for each distinct reading. None stands for ISO 8601.

    The list is empty if none reads half of them, and has several if they cannot tell the day from the month.
    """
    texts = _take_evenly(texts, _MAX_TESTED_TEXTS)
    head = _take_evenly(texts, 20)
    formats = dict.fromkeys(date_format for text in head for date_format in _list_formats(text))
    readings: dict[tuple[datetime | None, ...], str | None] = {}
    for date_format in (None, *formats):
        if any(parse_date(text, date_format) for text in head):
            readings.setdefault(tuple(parse_date(text, date_format) for text in texts), date_format)
    # 04/09/12 may begin or end with its year. The true reading has fewer years than days of the month.
    ranks = {each: (each.count(None), len({moment.year for moment in each if moment})) for each in readings}
    best = min(ranks.values(), default=None)
    return [readings[each] for each, rank in ranks.items() if rank == best and 2 * rank[0] <= len(texts)]


def build_date_feature(texts: Sequence[str], date_format: str | None, **keys: Any) -> Date:
    """`keys` are further attributes of the feature."""
    moments = [moment for text in _take_evenly(texts, _MAX_TESTED_TEXTS) if (moment := parse_date(text, date_format))]
    has_short_years = "%y" in (date_format or "")
    return Date(
        format=date_format,
        first_year=_choose_first_year([each.year for each in moments]) if has_short_years else POSIX_FIRST_YEAR,
        has_time=any(moment.time() != time() for moment in moments),
        has_offset=any(moment.tzinfo for moment in moments),
        **keys,
    )


def _take_evenly(texts: Sequence[str], count: int) -> Sequence[str]:
    return texts[:: len(texts) // count + 1]


def _list_formats(text: str) -> Iterator[str]:
    """Each order of a day, a month and a year that has the shape of `text`."""
    pieces = _TOKEN.split(split_clock(text.strip())[0].replace("%", "%%"))
    if len(pieces) > 9:
        return
    choices = [[piece] for piece in pieces]
    choices[1::2] = [_DIGIT_DIRECTIVES.get(len(p), []) if p.isdecimal() else _WORD_DIRECTIVES for p in pieces[1::2]]
    for parts in product(*choices):
        if _ORDER.fullmatch("".join(parts[1::2]).replace("%", "")):
            yield "".join(parts)


def _choose_first_year(years: list[int]) -> int:
    """POSIX reads 68 as 2068 and 69 as 1969. Where that would split the years, as of births, the century moves."""
    distinct = np.unique(years)
    gaps = np.diff(distinct, prepend=distinct[-1:] - 100)
    if not gaps.size or not (widest := int(gaps.argmax())):
        return POSIX_FIRST_YEAR
    # New rows have later dates, so most of the gap is left for them. Rounding keeps the earliest year private.
    return int(distinct[widest] - 100 - gaps[widest] // 4) // 5 * 5
