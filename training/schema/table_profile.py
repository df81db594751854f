"""The first pass over a training table: its classes, and a profile of each column over the labelled rows."""

from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial

from logitserve.exceptions import InputError
from logitserve.messages import Message, MessageLike, Option
from logitserve.model.names import format_row_count, normalize_level
from logitserve.tables.decoder import format_text
from logitserve.tables.table import RecordBatch, Table
from logitserve.training.schema.column_profile import ColumnProfile, Sketch, merge_sketches, sketch_batch
from logitserve.training.schema.dates import infer_time
from logitserve.training.schema.roles import Roles
from logitserve.training.schema.row_decoder import RowDecoder


def profile_table(
    table: Table, roles: Roles, find_classes: Callable[[Mapping[str, int]], list[str]], seed: int
) -> tuple[RowDecoder, list[ColumnProfile], list[MessageLike]]:
    """A decoder with no id or feature yet, the profiles, and a note on unlabelled rows.

    `find_classes` gets the row count of each distinct label, and gives the classes as the table spells them.
    """
    names = table.names or []
    sketches = _sketch_table(table, None)
    labels: Counter[str] = Counter()
    for text, count in zip(format_text(sketches[roles.target].values), sketches[roles.target].counts, strict=True):
        labels[text] += int(count)
    if not labels:
        raise InputError(f"{table.source} has a header but no rows.")
    spelling = find_classes(labels)
    classes = set(map(normalize_level, spelling))
    unlabelled = Counter({text: count for text, count in labels.items() if normalize_level(text) not in classes})
    uses_every_row = not unlabelled and roles.count is None and roles.weight is None
    rows = RowDecoder(table.decoder, names, roles, spelling, seed, uses_every_row)
    selected = sketches if uses_every_row else _sketch_table(table, rows)
    columns = [ColumnProfile.from_sketch(name, selected[i], rows.get_decoder(i)) for i, name in enumerate(names)]
    for i in (i for i, column in enumerate(columns) if not len(column.texts)):
        whole = ColumnProfile.from_sketch(names[i], sketches[i], rows.get_decoder(i))
        if count := round(whole.counts.sum() * whole.scale):
            reason = f"its {count:,} values are all on unlabelled rows, or on rows of weight 0"
            columns[i] = replace(columns[i], empty_reason=reason)
    if roles.time is not None:
        rows = replace(rows, time_date=infer_time(columns[roles.time], roles.columns[roles.time]))
    has_na = "na" in map(normalize_level, unlabelled)
    hint = t" If NA is a class, pass {Option('keep', names[roles.target])}." if has_na else ""
    note = Message(f"Left out {format_row_count(unlabelled.total())} with no label.", hint)
    return rows, columns, [note] if unlabelled else []


def _sketch_table(table: Table, rows: RowDecoder | None) -> list[Sketch]:
    """Of the rows that `rows` selects or, for None, of every row."""
    sketch = partial(_sketch_records, rows)
    return table.batches.reduce(sketch, merge_sketches, description="Profiling", uses_threads=True)


def _sketch_records(rows: RowDecoder | None, records: RecordBatch) -> list[Sketch]:
    """Training stops at a row that did not parse: excluding it could hide a misread file."""
    if records.errors.null_count() < len(records):
        row = records.errors.is_not_null().arg_true()[0]
        raise InputError(f"{records.locate(row)}: {records.errors[row]}")
    return sketch_batch(records if rows is None else rows.select_records(records))
