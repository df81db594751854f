"""A table of coefficients, as a paper or a statistics package prints it, read as terms and log-odds."""

from typing import Any, NamedTuple

import numpy as np
import polars as pl

from logitserve.exceptions import InputError
from logitserve.interop.term_parser import Factor, ModelColumns, TermParser
from logitserve.messages import Notifier, Option
from logitserve.model.features import MAX_MAGNITUDE, Floats, Number
from logitserve.model.names import format_list, normalize_level, normalize_name, truncate_text
from logitserve.tables.cells import format_text
from logitserve.tables.options import ReadOptions
from logitserve.tables.sources import open_table
from logitserve.tables.table import RecordBatch, Table

_REFERENCE_MARKS = ("ref", "reference")
_EVIDENCE_COLUMNS = ("std.error", "statistic", "conf.low", "conf.high")  # as R's broom names them
_DECISIVE_ERROR_RATIO = 3


class CoefficientRow(NamedTuple):
    factors: tuple[Factor, ...]
    estimate: float
    location: str


def read_coefficient_rows(
    source: Any, reading: ReadOptions, columns: ModelColumns | None, notify: Notifier
) -> list[CoefficientRow]:
    with open_table(source, reading, ["term", "estimate"]) as table:
        indices = [_find_column(table, name) for name in ("term", "estimate")]
        batch = RecordBatch.concatenate(table.batches)
        terms, cells = (format_text(batch.get_column(index)) for index in indices)
        estimates, *evidence = (_read_numbers(table, batch, name) for name in ("estimate", *_EVIDENCE_COLUMNS))
        for note in table.notes:
            notify(note)
    if _are_odds_ratios(batch.source, estimates, *evidence):
        notify("The statistics or intervals show that the estimates are odds ratios, so their logarithms are used.")
        np.log(estimates, out=estimates, where=estimates > 0)

    parser = TermParser(columns, is_from_r="(Intercept)" in terms)
    rows: dict[object, CoefficientRow] = {}
    for index, (term, cell, error) in enumerate(zip(terms, cells, batch.errors, strict=True)):
        location = batch.locate(index)
        if error is not None:
            raise InputError(f"{location}: {error}")
        row = _check_row(CoefficientRow(parser.parse_term(term, location), estimates[index], location), term, cell)
        key = tuple(sorted((f.key, normalize_level(f.level or ""), f.transform or "") for f in row.factors))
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


def _read_numbers(table: Table, batch: RecordBatch, name: str) -> Floats:
    """NaN if the table has no such column."""
    if (index := table.find_column(name)) is None:
        return np.full(len(batch), np.nan)
    cells = batch.get_column(index)
    if cells.dtype == pl.String:  # Significance stars, a dash for a minus sign, and a raised decimal point.
        cells = cells.str.strip_chars_end("*†‡ ").str.replace_many(["–", "·"], ["-", "."])
    return np.array(table.decoder.decode_numbers(cells).convert_units(Number(name=name, label=name, unit="")))


def _are_odds_ratios(source: str, estimates: Floats, errors: Floats, statistics: Floats, *bounds: Floats) -> bool:
    """A log-odds is its statistic times its standard error, and lies in the middle of its interval."""
    if (estimates < 0).any() or (bounds[0] < 0).any():
        return False
    with np.errstate(all="ignore"):
        if np.isfinite(statistics * errors).any():
            residuals = np.array([estimates, np.log(estimates)]) / errors - statistics
        else:
            scales = (estimates, *bounds), np.log([estimates, *bounds])
            residuals = np.array([(middle - (low + high) / 2) / (high - low) for middle, low, high in scales])
    as_log_odds, as_odds_ratios = np.abs(residuals[:, np.isfinite(residuals).all(axis=0)]).sum(axis=1)
    if as_odds_ratios < as_log_odds < _DECISIVE_ERROR_RATIO * as_odds_ratios:
        raise InputError(
            f"The estimates of {source} may be odds ratios. Give their natural logarithms or, if they are log-odds, "
            "remove the columns other than term and estimate."
        )
    return bool(as_odds_ratios < as_log_odds)


def _check_row(row: CoefficientRow, term: str, cell: str) -> CoefficientRow:
    """Return `row`, with the estimate 0 if `cell` marks it as a reference level."""
    if normalize_name(cell) in _REFERENCE_MARKS:
        if all(factor.level is None for factor in row.factors):
            raise InputError(
                f'{row.location}: "{truncate_text(term)}" is a reference level, so write it as FIELD=LEVEL.'
            )
        return row._replace(estimate=0.0)
    if not abs(row.estimate) < MAX_MAGNITUDE:
        raise InputError(f'{row.location}: the estimate is "{truncate_text(cell)}", but must be a number or ref.')
    return row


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
