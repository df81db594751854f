"""Locate the cells of a numeric column that are invalid or outlying, and say what to do about them."""

import re
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import polars as pl

from logitserve.exceptions import InputError, Problem
from logitserve.messages import Message, MessageLike, Option
from logitserve.model.features import Feature, Number
from logitserve.model.names import truncate_text
from logitserve.model.validation import describe_invalid_value, find_invalid_values
from logitserve.tables.decoder import format_text
from logitserve.tables.table import RecordBatch, Table
from logitserve.training.schema.row_decoder import RowDecoder

_MAX_CELLS = 10
_CENSORED = re.compile(r"[<>≤≥].+|\d[\d.,]*\s*\+|(below|above|under|over) .+|b[dl][lq]|[lu]?lo[dq]", re.IGNORECASE)


class Cell(NamedTuple):
    location: str
    text: str
    value: float


def describe_invalid_cells(
    table: Table, rows: RowDecoder, index: int, feature: Feature, alternatives: Sequence[Option] = ()
) -> Problem:
    """The first censored or else invalid cell. The options cover every other invalid spelling too, if there are few."""
    cells = _find_cells(table, rows, index, feature, None)
    first = next((cell for cell in cells if _CENSORED.fullmatch(cell.text)), cells[0])
    message: MessageLike = describe_invalid_value(feature, first.value, f'"{truncate_text(first.text)}"')
    missing = [Option("missing", cell.text) for cell in cells]
    if rows.decoder.decode_numbers(pl.Series(str(index), [first.text])).ambiguous_count:
        options = t"{Option('decimal', 'point')} or {Option('decimal', 'comma')}"
        message = t'{feature.name} is "{first.text}", whose decimal mark is ambiguous. Pass {options}.'
    elif _CENSORED.fullmatch(first.text):
        message = Message(
            t"{message} It looks censored: replace it with a number, such as the limit. If you cannot, pass ",
            *(t"{option}, or " for option in alternatives),
            t"{missing}, which hides that the value is extreme.",
        )
    else:
        otherwise = Message(*(t", or {option}" for option in alternatives))
        message = t"{message} Correct it or, if it marks a missing value, pass {missing}{otherwise}."
    return Problem(Message(t"{first.location}: {message}"), "invalid_value", (rows.names[index],))


def describe_outliers(table: Table, rows: RowDecoder, index: int, feature: Number, outliers: list[float]) -> Problem:
    cells, name = _find_cells(table, rows, index, feature, outliers), rows.names[index]
    message = Message(
        t"{cells[0].location}: {name} is {cells[0].text}, far from its other values. Correct it or, if it "
        t"marks a missing value in every column, pass {[Option('missing', cell.text) for cell in cells]}. "
        t"If it is real, pass {Option('keep', name)}."
    )
    return Problem(message, "outlier", (name,))


def check_extra_header_rows(table: Table) -> None:
    """Call this once a numeric column has an invalid cell: the cause may be a row of units or of types."""
    head = table.head.frame.head(5).get_columns()
    has_number = np.any([np.isfinite(table.decoder.decode_numbers(column).values) for column in head], axis=0)
    if first_data_row := int(has_number.argmax()):
        names = ",".join(name.replace(",", " ") for name in table.names or [])
        options = [Option("skip_rows", table.head.lines[first_data_row] - 1), Option("columns", names)]
        raise InputError(
            t"{table.head.locate(0)}: the rows under the header hold no numbers, and look like more header. "
            t"If so, in place of any {Option('map')}, pass: {options}"
        )


def _find_cells(table: Table, rows: RowDecoder, index: int, feature: Feature, values: list[float] | None) -> list[Cell]:
    """The first cell with each text that is one of `values` or, for None, invalid."""
    cells: dict[str, Cell] = {}
    for found in table.batches.map(partial(_find_batch_cells, rows, index, feature, values)):
        for cell in found[: _MAX_CELLS - len(cells)]:
            cells.setdefault(cell.text, cell)
    return list(cells.values())


def _find_batch_cells(
    rows: RowDecoder, index: int, feature: Feature, values: list[float] | None, records: RecordBatch
) -> list[Cell]:
    records = rows.select_records(records)
    decoded = rows.get_decoder(index).decode_feature(feature, records.get_column(index))
    mask = find_invalid_values(feature, decoded) & ~np.isnan(decoded) if values is None else np.isin(decoded, values)
    records, decoded = records.filter(mask), decoded[mask]
    texts = format_text(records.get_column(index)).str.strip_chars()
    return [Cell(records.locate(row), texts[row], decoded[row]) for row in texts.arg_unique().head(_MAX_CELLS)]
