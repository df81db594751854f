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
from logitserve.scoring.layout import list_expected_names
from logitserve.scoring.scorer import Scorer
from logitserve.tables.sources import open_table
from logitserve.tables.table import RecordBatch, Table, build_frame
from logitserve.tables.writers.delimited import CsvWriter

_MIN_BYTES_PER_CLASS = 32  # of a serialized row


class PlatformTableCodec(TableCodec[bytes]):
    def __init__(self, loaded: LoadedModel, upload: Upload[BatchOptions], output: RowBuffer) -> None:
        super().__init__(loaded, upload)
        self._output = output

    def iterate_table(self, table: Table) -> Chunks[RecordBatch]:
        """With no header, nothing is inferred: a platform drops the notes, and each part of a file could differ."""
        upload, features = self.upload, self.loaded.model.features
        has_names = any(table.find_column(name) is not None for name in list_expected_names(features))
        if has_names or (table.delimiter is None and table.sheet is None):  # Parquet always has names.
            yield from self._iterate_batches(table, has_header=True)
            return
        fields = [feature.name for feature in features]
        if table.column_count != len(fields):
            raise InputError(
                f"The table has {table.column_count:,} columns and no header row that names a field, expected exactly "
                f"these {len(fields):,}: {format_list(fields, 40)}. Remove any id or label, or add a header row."
            )
        # Its first row may have been taken for a header, as one of only text is.
        options = upload.options.model_copy(update={"columns": ",".join(fields)})
        with open_table(upload.body, options, (), limits=upload.limits) as named_table:
            yield from self._iterate_batches(named_table, has_header=False)

    def _iterate_batches(self, table: Table, *, has_header: bool) -> Chunks[RecordBatch]:
        self.scorer = Scorer.for_table(table, self.loaded.predictor, self.upload.options, format_query)
        row_count = 0
        for batch in filter(len, table.batches):
            row_count += len(batch)
            self.upload.limits.check_output(row_count * len(self.loaded.model.classes) * _MIN_BYTES_PER_CLASS)
            if not has_header and batch.positions[-1] != row_count:  # The results would not line up with the input.
                raise InputError(f"{batch.locate(-1)}: an earlier line is blank or is not a row. Remove it.")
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
