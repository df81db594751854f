"""The dates that pyreadstat leaves as numbers: it converts only a fixed list of display formats."""

import re
from collections.abc import Callable
from datetime import date, datetime, timedelta
from typing import Any

_SAS_DATE_FORMATS = r"MONYY|YYMON|(YYMM|MMYY|YYQR?)[CDNPS]?|WORDDAT[EX]|JULIAN|NLDATE[A-Z]*|EURDF(DD|DE|MY|WDX|WKX)"


def _add_months(month_count: float) -> date:
    years, months = divmod(int(month_count), 12)
    return date(1960 + years, 1 + months, 1)


# By display format: Stata's start with %, and the last ones are those of SPSS. A period is its first day.
_CONVERTERS: dict[str, Callable[[float], date]] = {
    rf"%-?t?d.*|({_SAS_DATE_FORMATS})[\d.]*": lambda days: date(1960, 1, 1) + timedelta(days),
    r"%-?t[cC].*": lambda milliseconds: datetime(1960, 1, 1) + timedelta(milliseconds=milliseconds),
    r"%-?tw.*": lambda weeks: _add_months(weeks // 52 * 12) + timedelta(weeks=weeks % 52),
    r"%-?tm.*": _add_months,
    r"%-?tq.*": lambda quarters: _add_months(3 * quarters),
    r"%-?th.*": lambda half_years: _add_months(6 * half_years),
    r"(DTMONYY|DTWKDATX|NLDATM|[EB]8601D[NXZ])[\d.]*": lambda seconds: datetime(1960, 1, 1) + timedelta(0, seconds),
    r"(MOYR|QYR|WKYR)\d*": lambda seconds: date(1582, 10, 14) + timedelta(0, seconds),
}


def convert_dates(cells: list[Any], display_format: str | None) -> list[Any]:
    """Raises `OverflowError` or `ValueError` for a number that is no date."""
    convert = next((each for pattern, each in _CONVERTERS.items() if re.fullmatch(pattern, display_format or "")), None)
    return [convert(cell) if isinstance(cell, int | float) else cell for cell in cells] if convert else cells
