"""A file in, and the same file with its predictions out, as `logitserve score` writes it.

It imports polars, so only a request with a file imports it. That saves a third of the memory and the start-up time.
"""

import io
import json
from abc import abstractmethod
from collections import deque
from collections.abc import Iterable, Sequence
from functools import cache
from typing import Any, cast

import numpy as np
import polars as pl
from starlette.responses import Response

from logitserve.app.codecs.codec import Chunks, Codec
from logitserve.app.codecs.errors import serialize_context
from logitserve.app.codecs.media_types import choose_media_type
from logitserve.app.codecs.query import BatchOptions, format_query
from logitserve.app.codecs.uploads import PARQUET_SIGNATURE, Upload
from logitserve.app.inference import Inference, Rows, resolve_options
from logitserve.app.registry.loaded_model import LoadedModel
from logitserve.messages import Message, OptionFormatter
from logitserve.model.names import truncate_text
from logitserve.protocol import PARQUET, XLSX
from logitserve.scoring.layout import list_expected_names
from logitserve.scoring.scorer import ScoredBatch, Scorer
from logitserve.tables.options import OutputFormat
from logitserve.tables.sources import open_table
from logitserve.tables.table import RecordBatch, Table
from logitserve.tables.writers import create_writer

_OUTPUT_FORMATS: dict[str, OutputFormat] = {"text/csv": "csv", XLSX: "xlsx", PARQUET: "parquet"}
_BYTES_PER_ADDED_CELL = 16
_MAX_NOTES_BYTES = 3000  # By default nginx takes 4 KiB of response headers.


class TableCodec[Result](Codec[RecordBatch, Result]):
    """Decodes a file. Each chunk is one record batch."""

    needs_thread = True
    scorer: Scorer

    def __init__(self, loaded: LoadedModel, upload: Upload[BatchOptions]) -> None:
        self.loaded, self.options = loaded, resolve_options(loaded, upload.options)
        self.upload, self.is_large = upload, upload.is_large

    def iterate_chunks(self) -> Chunks[RecordBatch]:
        upload, names = self.upload, list_expected_names(self.loaded.model.features)
        with open_table(upload.body, upload.options, names, limits=upload.limits) as table:
            yield from self.iterate_table(table)

    @abstractmethod
    def iterate_table(self, table: Table) -> Chunks[RecordBatch]:
        """Set `scorer`, then yield each batch."""

    def decode(self, items: Sequence[RecordBatch]) -> Rows[RecordBatch]:
        [batch], layout = items, self.scorer.layout
        read_column = cache(lambda index: batch.get_column(cast(int, layout.columns[index])).to_list())
        ids = self.scorer.read_ids(batch)
        return Rows(items, layout.decode_values(batch), ids, lambda row_index, index: read_column(index)[row_index])

    def describe_rows(self, rows: Rows[RecordBatch], inference: Inference, rejected_indices: list[int]) -> ScoredBatch:
        is_rejected = np.bincount(rejected_indices, minlength=len(rows.values)) > 0 if rejected_indices else None
        return self.scorer.describe_batch(rows.items[0], rows.values, inference.predictions, is_rejected)


class FileCodec(TableCodec[ScoredBatch]):
    """An invalid row fails alone."""

    def __init__(
        self, loaded: LoadedModel, upload: Upload[BatchOptions], accept: str, format_options: OptionFormatter
    ) -> None:
        super().__init__(loaded, upload)
        default_type = PARQUET if upload.body.startswith(PARQUET_SIGNATURE) else "text/csv"
        self._media_type = choose_media_type(accept, (default_type, *_OUTPUT_FORMATS))
        self._format, self._format_options = _OUTPUT_FORMATS[self._media_type], format_options
        self.is_large |= self._format == "xlsx"
        self._parts: deque[Any] = deque()
        self._output = io.BytesIO()
        self.row_count = self.failed_count = 0
        self.notes: list[Message] = []

    def iterate_table(self, table: Table) -> Chunks[RecordBatch]:
        options, limits = self.upload.options, self.upload.limits
        self.scorer = Scorer.for_table(table, self.loaded.predictor, options, self._format_options, options)
        names = self.scorer.list_output_names()
        self._writer = create_writer(self._format, names, table, options)
        for batch in table.batches:
            self.row_count += len(batch)
            limits.check_output(self.row_count * (len(names) - table.column_count) * _BYTES_PER_ADDED_CELL)
            if self._format == "xlsx":
                limits.check_sheet(self.row_count * len(names))
            yield [batch]
        self._writer.write_file((self._parts.popleft() for _ in range(len(self._parts))), self._output)
        self.notes = list(map(Message, table.notes))

    def encode(
        self, rows: Rows[RecordBatch], inference: Inference, rejected_indices: list[int]
    ) -> Iterable[list[ScoredBatch]]:
        return [[self.describe_rows(rows, inference, rejected_indices)]]

    def add_results(self, results: list[ScoredBatch]) -> None:
        [scored] = results
        self._parts.append(part := self.scorer.encode_batch(scored, self._writer))
        self.failed_count += scored.failed_count
        self.response_size += len(part) if self._format == "csv" else _measure_text(scored.added)
        self.upload.limits.check_output(self.response_size)

    def build_response(self) -> Response:
        name, version = self.loaded.model.name, self.loaded.version
        headers = {
            "X-Failed-Rows": str(self.failed_count),
            "X-Model-Version": version,
            "Content-Disposition": f'attachment; filename="{name}-{version}.{self._format}"',
        }
        if self.notes:
            headers["X-Notes"] = _serialize_notes(self.notes)
        return Response(self._output.getvalue(), media_type=self._media_type, headers=headers)


def _measure_text(columns: list[pl.Series]) -> int:
    return sum(int(column.str.len_bytes().cast(pl.Int64).sum()) for column in columns if column.dtype == pl.String)


def _serialize_notes(notes: list[Message]) -> str:
    """Return ASCII JSON. Notes that do not fit in a header are shortened, and lose their `ctx`."""
    text = json.dumps([{"msg": note.render(format_query), **serialize_context(note)} for note in notes])
    max_length = _MAX_NOTES_BYTES
    while len(text) > _MAX_NOTES_BYTES and (max_length := max_length // 2):
        text = json.dumps([{"msg": truncate_text(note.render(format_query), max_length)} for note in notes])
    return text
