"""The batch route's JSON array, predicted in steps."""

import io
import re
from collections.abc import Iterator, Sequence
from itertools import batched, pairwise

import numpy as np
import orjson

from logitserve.app.codecs.json_decoder import Row
from logitserve.app.codecs.json_encoder import serialize_id
from logitserve.app.codecs.json_predictions import LINE_END, infer_rows
from logitserve.app.codecs.json_text import (
    BYTE_ORDER_MARK,
    WINDOW_BYTES,
    count_braces,
    iterate_separators,
    make_syntax_error,
    parse_json,
)
from logitserve.app.codecs.row_problems import MAX_PROBLEMS_PER_ROW
from logitserve.app.inference import Inference, InferenceOptions
from logitserve.app.limits.capacity import Capacity
from logitserve.app.registry.loaded_model import LoadedModel
from logitserve.exceptions import InputError, LimitExceededError, Problem
from logitserve.messages import Message

_ROW_BOUNDARY = re.compile(rb"\}\s*+(,)\s*+\{")
_REJECTED_ROW_COST = 20  # relative to a valid row
_MAX_DETAILED_ROWS = 1000  # Each later rejected row gets only its first problem.


class ArrayPredictor:
    """Predicts a JSON array of rows, in steps for `Executor.run_steps`. An invalid row fails alone."""

    def __init__(self, loaded: LoadedModel, options: InferenceOptions, capacity: Capacity) -> None:
        self._loaded, self._options, self._capacity = loaded, options, capacity
        self._output = io.BytesIO()
        self._output.write(b'{%b,"results":[' % loaded.serializer.serialize_provenance(options.threshold))
        self._row_count = 0
        self.inferences: list[Inference] = []
        self.failed_count = 0

    def iterate_steps(self, body: bytes) -> Iterator[None]:
        for rows in self._iterate_chunks(body.removeprefix(BYTE_ORDER_MARK).strip(b" \t\r\n")):
            yield
            if rows:
                yield from self._predict_chunk(rows)

    def build_body(self) -> bytes:
        """`failed` comes last, so that the results need no copy."""
        self._output.write(b'],"failed":%d}' % self.failed_count)
        return self._output.getvalue()

    def _iterate_chunks(self, array: bytes) -> Iterator[Sequence[Row]]:
        """Runs of up to a step's rows. An empty one stands for a step of scanning.

        Finding the elements exactly costs as much as decoding them, so the text is first cut where a row seems to
        end. A piece that decodes proves its cut right. The exact scan takes over at the first that does not.
        """
        _check_brackets(array)
        start, is_within_limits = 0, len(array) <= WINDOW_BYTES or self._is_within_limits(count_braces(array))
        while is_within_limits:  # Otherwise the scan counts the rows first, so that a rejection is quick.
            cut = _ROW_BOUNDARY.search(array, start + WINDOW_BYTES, start + 2 * WINDOW_BYTES)
            end = cut.start(1) if cut else len(array) - 1
            if end - start > 2 * WINDOW_BYTES or (rows := self._decode_piece(array, start, end)) is None:
                break
            self._check_row_count(self._row_count + len(rows))
            yield from batched(rows, self._loaded.rows_per_step, strict=False)
            if not cut:
                return
            start = end
        yield from self._scan_chunks(b"[" + array[start + 1 :])

    def _scan_chunks(self, array: bytes) -> Iterator[Sequence[Row]]:
        windows, row_count = [np.array([0])], 1
        for separators in iterate_separators(array):
            windows.append(separators)
            row_count += len(separators)
            self._check_row_count(self._row_count + row_count)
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
                for index, (before, after) in enumerate(pairwise(offsets), self._row_count)
            ]
            start = end

    def _decode_piece(self, array: bytes, start: int, end: int) -> list[Row] | None:
        """The rows between two offsets, each of which holds a separator or a bracket."""
        is_whole = end - start == len(array) - 1
        return self._loaded.decoder.decode_array(array if is_whole else b"[%b]" % array[start + 1 : end])

    def _predict_chunk(self, rows: Sequence[Row]) -> Iterator[None]:
        loaded = self._loaded
        inference, rejected_indices = infer_rows(loaded, rows, self._options)
        separator = LINE_END if rejected_indices else b"},{"
        text = loaded.serializer.serialize_rows(
            inference.predictions, inference.ids, explain=self._options.explain, separator=separator
        )
        if rejected_indices:
            results = text.split(LINE_END) if text else []
            for indices in batched(rejected_indices, max(1, loaded.rows_per_step // _REJECTED_ROW_COST), strict=False):
                yield
                for index, error in zip(indices, self._serialize_errors(rows, indices), strict=True):
                    results.insert(index, error)
            text = b"},{".join(results)
        self.inferences.append(inference)
        self._output.writelines([b",{" if self._row_count else b"{", text, b"}"])
        self._row_count += len(rows)
        self._capacity.check_response_size(self._output.tell())

    def _check_row_count(self, row_count: int) -> None:
        self._capacity.check_row_count(row_count)
        self._capacity.check_response_size(row_count * self._loaded.serializer.estimate_row_size(self._options.explain))

    def _is_within_limits(self, row_count: int) -> bool:
        try:
            self._check_row_count(row_count)
        except LimitExceededError:
            return False
        return True

    def _serialize_errors(self, rows: Sequence[Row], indices: Sequence[int]) -> list[bytes]:
        limit = MAX_PROBLEMS_PER_ROW if self.failed_count < _MAX_DETAILED_ROWS else 1
        self.failed_count += len(indices)
        rejected = [rows[index] for index in indices]
        return [
            b'%b"error":%b'
            % (serialize_id(rows[index][-1]), orjson.dumps([p.serialize(self._row_count + index) for p in problems]))
            for index, problems in zip(indices, self._loaded.inspector.find_problems(rejected, limit), strict=True)
        ]


def _check_brackets(body: bytes) -> None:
    if body.startswith(b"[") and body.endswith(b"]"):
        return
    if len(body) <= WINDOW_BYTES:
        parse_json(body)  # A syntax error is the more exact message.
    if body.startswith(b"["):
        raise make_syntax_error("the array is not closed")
    raise InputError(Problem(Message("A batch is a JSON array of rows: [{...}, {...}]."), "list_type"))
