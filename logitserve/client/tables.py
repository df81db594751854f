"""Tables for the client. They are decoded locally, as `Model.predict` does, and only typed columns are sent."""

import io
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import polars as pl

from logitserve.messages import Notifier
from logitserve.monitoring.outcomes import OutcomeColumns, find_outcome_columns
from logitserve.protocol import ModelDetails
from logitserve.scoring.layout import Layout, list_expected_names, match_columns
from logitserve.scoring.scorer import insert_null_rows
from logitserve.tables.cells import format_text
from logitserve.tables.ids import read_ids
from logitserve.tables.options import ReadOptions
from logitserve.tables.sources import open_table
from logitserve.tables.table import RecordBatch
from logitserve.tables.writers.frames import convert_like

type RemoteScorer = Callable[[pl.DataFrame], pl.DataFrame]


def serialize_parquet(rows: pl.DataFrame) -> bytes:
    rows.write_parquet(file := io.BytesIO(), statistics=False)
    return file.getvalue()


def predict_remotely(
    source: Any, model: ModelDetails, options: ReadOptions, notify: Notifier, score_rows: RemoteScorer
) -> Any:
    """`score_rows` gives the added columns for valid rows."""
    with open_table(source, options, list_expected_names(model.features)) as table:
        layout = match_columns(table, model.features, model.target, model.spellings)
        for note in table.notes:
            notify(note)
        id_index = layout.find_id_index(model.id_columns)
        frames = [_score_batch(batch, layout, id_index, score_rows) for batch in table.batches]
    return convert_like(pl.concat(frames), source)


def _score_batch(batch: RecordBatch, layout: Layout, id_index: int | None, score_rows: RemoteScorer) -> pl.DataFrame:
    values, errors = layout.read_values(batch)
    columns = {} if id_index is None else {"id": read_ids(batch.get_column(id_index))}
    for feature, index, column in zip(layout.features, layout.columns, values.T, strict=True):
        if not feature.is_number and index is not None:
            columns[feature.name] = format_text(batch.get_column(index)).set(pl.Series(np.isnan(column)), None)
        else:
            columns[feature.name] = pl.Series(column)
    added = score_rows(pl.DataFrame(columns).filter(errors.is_null()))
    added = pl.DataFrame(insert_null_rows(added, errors.is_not_null().to_numpy()))
    return added.with_columns(error=errors.fill_null(added["error"]))


def read_outcomes(source: Any, model: ModelDetails, options: ReadOptions) -> Iterator[pl.DataFrame]:
    with open_table(source, options, [*OutcomeColumns._fields, model.target, *model.id_columns]) as table:
        id_index, outcome_index, day_index = find_outcome_columns(table, model.target, model.id_columns)
        for batch in table.batches:
            ids, outcomes = read_ids(batch.get_column(id_index)), format_text(batch.get_column(outcome_index))
            # A row that did not parse is sent without its id, so that the service counts it as failed.
            rows = pl.DataFrame({"id": ids.set(batch.errors.is_not_null(), None), "outcome": outcomes})
            yield (
                rows if day_index is None else rows.with_columns(predicted_on=format_text(batch.get_column(day_index)))
            )
