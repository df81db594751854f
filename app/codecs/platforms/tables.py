"""The codec of a platform's file. An invalid row fails the whole request. Like its base, it imports polars."""

from starlette.responses import Response

from logitserve.app.codecs.codec import Chunks
from logitserve.app.codecs.json_rows import serialize_lines
from logitserve.app.codecs.query import BatchOptions, format_query
from logitserve.app.codecs.row_buffer import CSV, RowBuffer
from logitserve.app.codecs.tables import TableCodec
from logitserve.app.codecs.uploads import Upload
from logitserve.app.inference import Inference, Rows
from logitserve.app.registry.loaded_model import LoadedModel
from logitserve.exceptions import InputError
from logitserve.model.names import format_list
from logitserve.scoring.scorer import Scorer
from logitserve.tables.table import RecordBatch, Table, build_frame
from logitserve.tables.writers.delimited import CsvWriter

_MIN_BYTES_PER_CLASS = 32  # of a serialized row


class PlatformTableCodec(TableCodec[bytes]):
    def __init__(self, loaded: LoadedModel, upload: Upload[BatchOptions], output: RowBuffer) -> None:
        super().__init__(loaded, upload)
        self._output = output

    def iterate_table(self, table: Table) -> Chunks[RecordBatch]:
        model, row_count = self.loaded.model, 0
        if table.names is None:
            _name_columns(table, [feature.name for feature in model.features])
        self.scorer = Scorer.for_table(table, self.loaded.predictor, self.upload.options, format_query)
        for batch in table.batches:
            row_count += len(batch)
            self.upload.limits.check_output(row_count * len(model.classes) * _MIN_BYTES_PER_CLASS)
            if len(batch):
                yield [batch]
        if not row_count:
            raise InputError("The table has a header, but no rows.")

    def encode(self, rows: Rows[RecordBatch], inference: Inference, rejected_indices: list[int]) -> list[list[bytes]]:
        if not rejected_indices and self._output.media_type != CSV:
            return [[serialize_lines(inference, self.options, has_provenance=True)]]
        *columns, errors = self.describe_rows(rows, inference, rejected_indices).added
        if rejected_indices:
            raise InputError(f"{rows.items[0].locate(rejected_indices[0])}: {errors[rejected_indices[0]]}")
        # No header, because SageMaker joins the responses of a batch transform to its input line by line.
        return [[CsvWriter(self.scorer.list_added_names()[:-1], 0).encode_frame(build_frame(columns))]]

    def add_results(self, results: list[bytes]) -> None:
        self.response_size = self._output.add_lines(results[0])

    def build_response(self) -> Response:
        return self._output.build_response()


def _name_columns(table: Table, fields: list[str]) -> None:
    """Nothing is inferred, since a platform drops the note that says so, and each part of a file could differ."""
    if table.column_count != len(fields):
        raise InputError(
            f"The table has no header row and {table.column_count:,} columns, expected exactly these {len(fields):,}: "
            f"{format_list(fields, 40)}. Remove any id or label, or add a header row."
        )
    table.names = table.header = fields
