"""Numbers written as text: decimal marks, thousands separators and units."""

import math
import re
from collections.abc import Collection, Mapping
from functools import cache
from typing import Literal, NamedTuple

NUMBER_LIKE = r"^[-+−]?[.,]?[0-9][0-9.,'’ \u00a0\u202f]*([eE][-+]?[0-9]+)?$"

type Role = Literal["decimal", "thousands"] | None


class NumberFormat(NamedTuple):
    """What a point and a comma mean in an ambiguous number such as 1,234; None where that is not known."""

    point: Role
    comma: Role


DECIMAL_POINT = NumberFormat("decimal", "thousands")
DECIMAL_COMMA = NumberFormat("thousands", "decimal")
UNKNOWN_FORMAT = NumberFormat(None, None)
DEFAULT_FORMAT = NumberFormat("decimal", None)


class Quantity(NamedTuple):
    """`value` is infinity if the text is no number, or if it `is_ambiguous`."""

    value: float
    unit: str = ""
    is_ambiguous: bool = False


def make_ambiguous_pattern(marks: str) -> str:
    return rf"[-+]?[1-9][0-9]{{0,2}}[{marks}][0-9]{{3}}"


def _make_grouped_pattern(separators: str, decimal_marks: str) -> str:
    """Groups of three digits, or the Indian 12,34,567."""
    groups = rf"[0-9]{{0,2}}(?:[{separators}][0-9]{{3}})+|[0-9]?(?:[{separators}][0-9]{{2}})+[{separators}][0-9]{{3}}"
    return rf"[-+]?[1-9](?:{groups})(?:[{decimal_marks}][0-9]*)?"


_SPACES = "'’ \u00a0\u202f"
_CURRENCY = r"(?:[A-Z]{0,2}[$¢-¥₠-⃀]|USD|EUR|GBP|CHF|JPY|CNY|INR|CAD|AUD|SEK|NOK|DKK|PLN)"
_POINT_CURRENCIES = ("$", "US$", "£", "¥", "₹")  # Before an amount, they imply a decimal point.
# A multiplier (5k), an ordinal (1st) and a time of day (9am) are no units.
_UNIT = rf"(?!(?:[kKMB]|bn|st|nd|rd|th|[ap]m|[AP]M|[eE][0-9]*)$)(?:[%‰]|{_CURRENCY}|°?[^\W\d_][\w/%°·^]{{0,11}}|°)"
_QUANTITY = re.compile(
    rf"(?P<sign>[-+]?)(?:(?P<prefix>{_CURRENCY})\s?)?"
    rf"(?P<digits>[-+]?[.,]?[0-9](?:[0-9.,{_SPACES}]*[0-9.])?(?:[eE][-+]?[0-9]+)?)\s?(?(prefix)|(?P<suffix>{_UNIT})?)"
)
_NEGATIVE_AMOUNT = re.compile(rf"\((.*{_CURRENCY}.*)\)")  # accountants write −$5 as ($5)
_AMBIGUOUS = re.compile(make_ambiguous_pattern(".,"))
_PLAIN = re.compile(rf"[-+]?[0-9]*[.,]?[0-9]*(?:[eE][-+]?[0-9]+)?|{_make_grouped_pattern(_SPACES, '.,')}")
_GROUPED = {",": re.compile(_make_grouped_pattern(",", ".")), ".": re.compile(_make_grouped_pattern(".", ","))}
_INVISIBLE = "\u200b\u200e\u200f\u202a\u202c\u202d\u2060\ufeff"  # left by copying from a web page
_TO_ASCII = str.maketrans("−–－．，％０１２３４５６７８９", "---.,%0123456789", _INVISIBLE)
_TO_PYTHON = str.maketrans(",", ".", _SPACES)
_MAX_LENGTH = 400


def parse_quantity(text: str, number_format: NumberFormat) -> Quantity:
    text = text.translate(_TO_ASCII).strip()
    if len(text) > _MAX_LENGTH:
        return Quantity(math.inf)
    if negative := _NEGATIVE_AMOUNT.fullmatch(text):
        text = f"-{negative[1]}"
    if not (match := _QUANTITY.fullmatch(text)):
        return Quantity(math.inf)
    digits, unit = match["sign"] + match["digits"], match["prefix"] or match["suffix"] or ""
    if _AMBIGUOUS.fullmatch(digits):
        role = number_format.point if "." in digits else number_format.comma
        if role is None and "," in digits and match["prefix"] in _POINT_CURRENCIES:
            role = "thousands"
        if role is None:
            return Quantity(math.inf, unit, is_ambiguous=True)
        if role == "thousands":
            digits = digits[:-4] + digits[-3:]
    elif not _PLAIN.fullmatch(digits):
        separator = next((mark for mark, pattern in _GROUPED.items() if pattern.fullmatch(digits)), None)
        if separator is None:
            return Quantity(math.inf)
        digits = digits.replace(separator, "")
    return Quantity(float(digits.translate(_TO_PYTHON)), unit)


@cache
def _compile_evidence(mark: str) -> re.Pattern[str]:
    """A line with a number in which only `mark` can be the decimal mark. 03.2024 may be a month."""
    other = "," if mark == "." else "."
    end = rf"\s?(?:{_UNIT})?$"
    excluded = rf"{make_ambiguous_pattern('.,')}{end}|[01]?[0-9][.](?:19|20)[0-9]{{2}}$"
    fraction = rf"[-+]?[0-9]*[{mark}][0-9]+(?:[eE][-+]?[0-9]+)?"
    number = rf"(?!{excluded})(?:{fraction}|{_make_grouped_pattern(other, mark)})"
    return re.compile(rf"^ *(?:-?{_CURRENCY} ?)?{number} *{end}", re.MULTILINE)


def shows_decimal_mark(lines: str, mark: str) -> bool:
    """Whether any of the cells in `lines`, one a line, is a number that can have no other decimal mark."""
    return mark in lines and bool(_compile_evidence(mark).search(lines))


def infer_number_formats(
    marks: Mapping[str, Collection[str]], delimiter: str | None
) -> tuple[dict[str, NumberFormat], NumberFormat]:
    """The format of each column, from the decimal `marks` that it shows, and the format of the table as a whole.

    Another column may hold codes such as 1,2, so it counts only where it agrees with the delimiter's convention:
    decimal commas between semicolons, and decimal points otherwise. A typed table has no `delimiter`.
    """
    has_points, has_commas = (any(mark in found for found in marks.values()) for mark in ".,")
    if delimiter == ";":
        default = DECIMAL_COMMA if has_commas and not has_points else UNKNOWN_FORMAT
    elif has_points:
        default = DEFAULT_FORMAT if has_commas or delimiter is None else DECIMAL_POINT
    else:
        default = UNKNOWN_FORMAT if has_commas or delimiter == "\t" else DEFAULT_FORMAT
    formats = {(True, False): DECIMAL_POINT, (False, True): DECIMAL_COMMA, (True, True): UNKNOWN_FORMAT}
    return {name: formats.get(("." in found, "," in found), default) for name, found in marks.items()}, default
