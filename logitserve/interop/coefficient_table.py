"""A table of coefficients, as a paper or a statistics package prints it, read as terms and estimates."""

import re
from typing import Any, NamedTuple

import polars as pl

from logitserve.exceptions import InputError
from logitserve.messages import Notifier, Option
from logitserve.model.features import MAX_MAGNITUDE, Number
from logitserve.model.names import format_list, normalize_level, normalize_name, truncate_text
from logitserve.tables.cells import format_text
from logitserve.tables.options import ReadOptions
from logitserve.tables.sources import open_table
from logitserve.tables.table import RecordBatch, Table

TERM_SYNTAX = "A term is intercept, age, sex=female, age:sex=female or age^2."

_INTERCEPT_NAMES = ("intercept", "const", "constant", "cons")
_REFERENCE_MARKS = ("ref", "reference")
_LETTER = r"[^\W\d_]"


class Factor(NamedTuple):
    key: str  # the normalised name
    label: str
    level: str | None


class CoefficientRow(NamedTuple):
    factors: tuple[Factor, ...]
    estimate: float
    location: str


def read_coefficient_rows(source: Any, reading: ReadOptions, notify: Notifier) -> list[CoefficientRow]:
    with open_table(source, reading, ["term", "estimate"]) as table:
        indices = [_find_column(table, name) for name in ("term", "estimate")]
        batch = RecordBatch.concatenate(table.batches)
        terms, cells = map(batch.get_column, indices)
        numbers = table.decoder.decode_numbers(_remove_typography(cells))
        estimates = numbers.convert_units(Number(name="estimate", label="estimate", unit="")).tolist()
        for note in table.notes:
            notify(note)

    rows: dict[object, CoefficientRow] = {}
    for index, (term, cell, error) in enumerate(zip(format_text(terms), format_text(cells), batch.errors, strict=True)):
        location = batch.locate(index)
        if error is not None:
            raise InputError(f"{location}: {error}")
        row = _parse_row(term, cell, estimates[index], location)
        key = tuple(sorted((factor.key, normalize_level(factor.level or "")) for factor in row.factors))
        if (first := rows.setdefault(key, row)) is not row:
            raise InputError(f'{location}: the term "{truncate_text(term)}" repeats that of {first.location}.')
    if () not in rows or len(rows) < 2:
        raise InputError(f"{batch.source} must have an intercept and another term: odds ratios alone give no risk.")
    _check_products(list(rows.values()))
    return list(rows.values())


def _find_column(table: Table, name: str) -> int:
    if (index := table.find_column(name)) is None:
        found, remedy = format_list(table.names or []) or "no header", Option("map", f"COLUMN={name}")
        raise InputError(
            t"{table.source} must have the columns term and estimate, and has: {found}. "
            t"Rename one to {name}, or pass {remedy}, where #1 stands for the first column."
        )
    return index


def _remove_typography(cells: pl.Series) -> pl.Series:
    """Significance stars, a dash for a minus sign, and a raised decimal point."""
    if cells.dtype != pl.String:
        return cells
    return cells.str.strip_chars_end("*†‡ ").str.replace_many(["–", "·"], ["-", "."])


def _parse_row(term: str, cell: str, estimate: float, location: str) -> CoefficientRow:
    factors = _parse_term(term, location)
    if normalize_name(cell) in _REFERENCE_MARKS:
        if all(factor.level is None for factor in factors):
            raise InputError(f'{location}: "{truncate_text(term)}" is a reference level, so write it as FIELD=LEVEL.')
        estimate = 0.0
    if not abs(estimate) < MAX_MAGNITUDE:
        raise InputError(f'{location}: the estimate is "{truncate_text(cell)}", but must be a number or ref.')
    return CoefficientRow(factors, estimate, location)


def _parse_term(term: str, location: str) -> tuple[Factor, ...]:
    if normalize_name(term) in _INTERCEPT_NAMES:
        return ()
    formula = re.sub(r"^I\((.+)\)$", r"\1", term.strip())
    square = re.fullmatch(r"([^=:]+?)\s*(?:\^\s*2|\*\*\s*2|²)", formula)
    factors = []
    for part in [square[1]] * 2 if square else re.split(rf"[:*×](?=.*{_LETTER})", formula):
        contrast = re.sub(r"^(?:C\(([^,)]+).*\)|(.+))\[T\.(.+)\]$", r"\1\2=\3", part)  # as statsmodels writes a level
        label, equals, level = (text.strip() for text in contrast.partition("="))
        if not re.search(_LETTER, label) or re.search(r"[<>!²³≤≥]$|[\^:*×]", label) or (equals and not level):
            raise InputError(f'{location}: "{truncate_text(term)}" is not a term. {TERM_SYNTAX}')
        factors.append(Factor(normalize_name(label), label, level or None))
    if len(factors) > 2:
        raise InputError(f'{location}: "{truncate_text(term)}" multiplies more than two fields. {TERM_SYNTAX}')
    return tuple(factors)


def _check_products(rows: list[CoefficientRow]) -> None:
    """Papers write a level as "Sex: female", which must not be read as the product of two numbers."""
    main_keys = {row.factors[0].key for row in rows if len(row.factors) == 1}
    for row in rows:
        if len({factor.key for factor in row.factors if factor.level is None} - main_keys) == 2:
            first, second = (factor.label for factor in row.factors)
            raise InputError(
                f'{row.location}: if {second} is a level of {first}, write "{first}={second}". '
                f'If this is a product of two numbers, add a row "{first}" with the estimate 0.'
            )
