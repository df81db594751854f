"""The one rule for what a sampling weight and a count may be."""

from dataclasses import replace

import numpy as np

from logitserve.exceptions import InputError
from logitserve.model.features import Booleans, Floats
from logitserve.model.names import truncate_text
from logitserve.tables.cells import format_text
from logitserve.tables.decoder import Decoder
from logitserve.tables.table import RecordBatch

_MAX_WEIGHT = 1e12


def decode_weights(records: RecordBatch, index: int, name: str, decoder: Decoder, *, is_count: bool) -> Floats:
    """Return the weights in the column `index`. A count must be whole, and no weight may be missing."""
    weights = replace(decoder, missing=()).decode_numbers(records.get_column(index)).values
    is_valid = (weights >= 0) & (weights <= _MAX_WEIGHT) & ((weights == np.rint(weights)) | (not is_count))
    check_cells(records, index, name, is_valid, f"a {'whole ' if is_count else ''}number from 0 to {_MAX_WEIGHT:g}")
    return weights


def check_cells(records: RecordBatch, index: int, name: str, is_valid: Booleans, expectation: str) -> None:
    """Raise an error that locates the first invalid cell of the column `index`."""
    if not is_valid.all():
        row = int(is_valid.argmin())
        text = truncate_text(format_text(records.get_column(index))[row].strip())
        value = f'"{text}"' if text else "empty"
        raise InputError(f"{records.locate(row)}: {name} is {value}, but must be {expectation}.")
