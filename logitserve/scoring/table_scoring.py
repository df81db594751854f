"""Scoring a whole table: to a file, or to a DataFrame."""

import os
from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial
from typing import IO, Any

import polars as pl

from logitserve.messages import Notifier, OptionFormatter, format_keywords
from logitserve.model.predictor import Predictor
from logitserve.options import PredictOptions
from logitserve.scoring.layout import list_expected_names
from logitserve.scoring.scorer import Scorer
from logitserve.tables.frames import is_dask_frame
from logitserve.tables.options import SourceOptions, WriteOptions
from logitserve.tables.output import choose_output_format, open_output
from logitserve.tables.sources import open_table
from logitserve.tables.table import RecordBatch, build_frame
from logitserve.tables.writers import Writer, create_writer
from logitserve.tables.writers.frames import convert_like


@dataclass
class ScoringSummary:
    row_count: int
    failed_count: int
    error_column: str


@dataclass(frozen=True)
class _Part:
    """A scored batch, as its writer encoded it."""

    content: Any
    row_count: int
    failed_count: int


def score_file(
    source: Any,
    output: str | os.PathLike[str] | None,
    predictor: Predictor,
    options: PredictOptions,
    reading: SourceOptions,
    notify: Notifier,
    format_options: OptionFormatter,
    writing: WriteOptions | None = None,
) -> ScoringSummary:
    name = None if output is None else os.fspath(output)
    output_format, expected = choose_output_format(name), list_expected_names(predictor.model.features)
    with open_output(name, source) as file, open_table(source, reading, expected) as table:
        scorer = Scorer.for_table(table, predictor, options, format_options, writing)
        for note in table.notes:
            notify(note)
        names = scorer.list_output_names()
        writer = create_writer(output_format, names, table, writing or WriteOptions())
        parts = table.batches.map(partial(_score_part, scorer, writer), description="Scoring", uses_threads=True)
        return _write_parts(writer, parts, file, names[-1])


def score_frame(
    source: Any, predictor: Predictor, options: PredictOptions, reading: SourceOptions, notify: Notifier
) -> Any:
    """The added columns, as the kind of DataFrame that `source` is; polars for a file."""
    if is_dask_frame(source):
        return _score_dask_frame(source, predictor, options, reading, notify)
    with open_table(source, reading, list_expected_names(predictor.model.features)) as table:
        scorer = Scorer.for_table(table, predictor, options, format_keywords)
        for note in table.notes:
            notify(note)
        frames = list(table.batches.map(partial(_score_columns, scorer), description="Scoring", uses_threads=True))
    return convert_like(frames[0] if len(frames) == 1 else pl.concat(frames), source)


def _score_part(scorer: Scorer, writer: Writer, batch: RecordBatch) -> _Part:
    scored = scorer.score_batch(batch)
    return _Part(scorer.encode_batch(scored, writer), len(batch), scored.failed_count)


def _write_parts(writer: Writer, parts: Iterable[_Part], file: IO[bytes], error_column: str) -> ScoringSummary:
    summary = ScoringSummary(0, 0, error_column)

    def count_rows(part: _Part) -> Any:
        summary.row_count += part.row_count
        summary.failed_count += part.failed_count
        return part.content

    writer.write_file(map(count_rows, parts), file)
    return summary


def _score_columns(scorer: Scorer, batch: RecordBatch) -> pl.DataFrame:
    """The result stands alone, so its names need no suffix."""
    return build_frame(scorer.score_batch(batch).added, scorer.list_added_names())


def _score_dask_frame(
    source: Any, predictor: Predictor, options: PredictOptions, reading: SourceOptions, notify: Notifier
) -> Any:
    """A lazy Dask DataFrame with the same partitions. Scoring no rows checks the columns, and gives the dtypes."""
    local = reading.model_copy(update={"scheduler": None})
    empty = score_frame(source.head(0), predictor, options, local, notify)
    score = partial(score_frame, predictor=predictor, options=options, reading=local, notify=_ignore_note)
    return source.map_partitions(score, meta=empty)


def _ignore_note(_: object) -> None:
    pass
