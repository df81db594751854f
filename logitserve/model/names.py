"""How names and levels are spelled, when two spellings mean the same, and how messages show them."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from functools import lru_cache

_SEPARATOR = re.compile(r"[\W_]")


def to_snake_case(column: str) -> str:
    """The field name for a column, in any script: `MonthlyCharges (€)` gives `monthly_charges`."""
    text = unicodedata.normalize("NFKC", column)
    text = re.sub(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})", " ", text)
    return "_".join(_replace_separators(text.lower()).split())


def _replace_separators(text: str) -> str:
    """A space for each character that is no letter, digit or mark: many scripts write their vowels with marks."""
    return _SEPARATOR.sub(lambda match: match[0] if unicodedata.category(match[0])[0] == "M" else " ", text)


def normalize_name(column: str) -> str:
    """Equal for names that differ only in letter case, spacing or punctuation."""
    # A request may hold names of any length, which must not stay in memory.
    return _normalize_name(column) if len(column) <= 200 else _normalize_name.__wrapped__(column)


@lru_cache(4096)
def _normalize_name(column: str) -> str:
    return "".join(_replace_separators(unicodedata.normalize("NFKC", column).lower()).split()).casefold()


def normalize_level(level: str) -> str:
    """Equal for levels that differ only in letter case, padding or a full stop, and for `3`, `+3` and `3.0e+00`."""
    key = " ".join(unicodedata.normalize("NFKC", level).casefold().split())
    key = re.sub(r"(?<=\w)\.$", "", key)
    if re.fullmatch(r"[-+]?\d(\.\d+)?e\+[01]\d|[01]\.000", key) and float(key).is_integer():
        return str(int(float(key)))
    # Exactly three zeros may be a group of thousands.
    integer = re.fullmatch(r"\+?(-?\d+)([.,](00?|0{4,}))?", key)
    return integer[1] if integer else key


def format_level(text: str) -> str:
    """A level as it is stored: without padding, and with its accents composed."""
    return " ".join(unicodedata.normalize("NFC", text).split())


def format_list(names: Sequence[str], max_count: int = 12) -> str:
    """Names for a message, cut short where there are many."""
    shown = ", ".join(truncate_text(name) for name in names[:max_count])
    return shown if len(names) <= max_count else f"{shown} and {len(names) - max_count:,} more"


def format_table(rows: Iterable[Sequence[str]]) -> str:
    table = list(rows)
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    return "\n".join("  " + "  ".join(map(str.ljust, row, widths, strict=False)).rstrip() for row in table)


def truncate_text(text: str, max_length: int = 60) -> str:
    return text if len(text) <= max_length else text[: max_length - 1] + "…"


def format_row_count(count: int) -> str:
    return "1 row" if count == 1 else f"{count:,} rows"


def format_number(number: float) -> str:
    """The shortest text that reads back as `number`: 25 for 25.0."""
    return repr(float(number)).removesuffix(".0")
