"""A JSON array of rows, decoded a window of its text at a time."""

import re
from collections.abc import Callable, Generator, Sequence
from itertools import batched, pairwise

import numpy as np

from logitserve.app.codecs.json_decoder import Row
from logitserve.app.codecs.json_text import (
    BYTE_ORDER_MARK,
    WINDOW_BYTES,
    count_braces,
    iterate_separators,
    make_syntax_error,
    parse_json,
)
from logitserve.app.registry.loaded_model import LoadedModel
from logitserve.exceptions import InputError, LimitExceededError, Problem
from logitserve.messages import Message

_ROW_BOUNDARY = re.compile(rb"\}\s*+(,)\s*+\{")


class RowArrayReader:
    def __init__(self, loaded: LoadedModel, body: bytes, check_row_count: Callable[[int], None]) -> None:
        self._loaded, self._body, self._check_row_count = loaded, body, check_row_count

    def iterate_chunks(self) -> Generator[Sequence[Row]]:
        """Yield up to a step's rows at a time. An empty chunk stands for a step of scanning.

        Finding the elements exactly costs as much as decoding them, so the text is first cut where a row seems to
        end. A piece that decodes proves its cut right. The exact scan takes over at the first that does not.
        """
        array = self._body.removeprefix(BYTE_ORDER_MARK).strip(b" \t\r\n")
        _check_brackets(array)
        start = row_count = 0
        is_within_limits = len(array) <= WINDOW_BYTES or self._is_within_limits(count_braces(array))
        while is_within_limits:  # Otherwise the scan counts the rows first, so that a rejection is quick.
            cut = _ROW_BOUNDARY.search(array, start + WINDOW_BYTES, start + 2 * WINDOW_BYTES)
            end = cut.start(1) if cut else len(array) - 1
            if end - start > 2 * WINDOW_BYTES or (rows := self._decode_piece(array, start, end)) is None:
                break
            self._check_row_count(row_count := row_count + len(rows))
            yield from batched(rows, self._loaded.rows_per_step, strict=False)
            if not cut:
                return
            start = end
        yield from self._scan_chunks(b"[" + array[start + 1 :], row_count)

    def _scan_chunks(self, array: bytes, first_index: int) -> Generator[Sequence[Row]]:
        windows, row_count = [np.array([0])], 1
        for separators in iterate_separators(array):
            windows.append(separators)
            row_count += len(separators)
            self._check_row_count(first_index + row_count)
            yield ()
        if row_count == 1 and not array[1:-1].strip(b" \t\r\n"):
            return
        boundaries, start = np.concatenate([*windows, [len(array) - 1]]), 0
        while start < row_count:
            last_in_window = int(boundaries.searchsorted(boundaries[start] + WINDOW_BYTES)) - 1
            end = min(max(last_in_window, start + 1), start + self._loaded.rows_per_step)
            offsets = boundaries[start : end + 1].tolist()
            yield self._decode_piece(array, offsets[0], offsets[-1]) or [
                self._loaded.decoder.decode_row(array[before + 1 : after], f"The row at index {index}")
                for index, (before, after) in enumerate(pairwise(offsets), first_index + start)
            ]
            start = end

    def _decode_piece(self, array: bytes, start: int, end: int) -> list[Row] | None:
        """The rows between two offsets, each of which holds a separator or a bracket."""
        is_whole = end - start == len(array) - 1
        return self._loaded.decoder.decode_array(array if is_whole else b"[%b]" % array[start + 1 : end])

    def _is_within_limits(self, row_count: int) -> bool:
        try:
            self._check_row_count(row_count)
        except LimitExceededError:
            return False
        return True


def _check_brackets(body: bytes) -> None:
    if body.startswith(b"[") and body.endswith(b"]"):
        return
    if len(body) <= WINDOW_BYTES:
        parse_json(body)  # A syntax error is the more exact message.
    if body.startswith(b"["):
        raise make_syntax_error("the array is not closed")
    raise InputError(Problem(Message("A batch is a JSON array of rows: [{...}, {...}]."), "list_type"))
