"""Text that a spreadsheet would run as a formula. In CSV it is escaped with an apostrophe, which reading removes."""

import re

import polars as pl

from logitserve.tables.numbers import NUMBER_LIKE

_FORMULA_START = r"\s*[-=+@]"
_ESCAPED_FORMULA = re.compile(f"'{_FORMULA_START}")


def escape_formulas(column: pl.Series) -> pl.Series:
    if column.dtype != pl.String or (smallest := column.min()) is None:
        return column
    # Digits sort after whitespace, + and -, and before = and @. That settles most columns without a search.
    first, last = str(smallest), str(column.max())
    if (first >= "0" and last < "=") or (first >= "A" and last < "\x7f"):
        return column
    rows = _find_formulas(column)
    return column.clone().scatter(rows, "'" + column.gather(rows)) if len(rows) else column


def unescape_formulas(column: pl.Series) -> pl.Series:
    rows = column.str.starts_with("'").arg_true()
    rows = rows.gather(_find_formulas(column.gather(rows).str.slice(1)))
    return column.clone().scatter(rows, column.gather(rows).str.slice(1)) if len(rows) else column


def may_have_escapes(text: str) -> bool:
    return "'" in text and bool(_ESCAPED_FORMULA.search(text))


def _find_formulas(column: pl.Series) -> pl.Series:
    """The indices of the cells that start as a formula does, and are no numbers."""
    rows = column.str.contains(f"^{_FORMULA_START}").arg_true()
    return rows.filter(~column.gather(rows).str.strip_chars().str.contains(NUMBER_LIKE)) if len(rows) else rows
