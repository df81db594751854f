"""Which id columns group the rows."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial

import numpy as np

from logitserve.exceptions import InputError, Problem
from logitserve.messages import Message, Option, join_messages
from logitserve.model.features import Integers
from logitserve.model.names import format_list
from logitserve.tables.table import RecordBatch, Table
from logitserve.training.data.grouping import MIN_GROUP_COUNT, Components, deduplicate_links
from logitserve.training.schema.column_profile import FEW, ColumnProfile
from logitserve.training.schema.row_decoder import RowDecoder


def select_ids(table: Table, rows: RowDecoder, candidates: Mapping[int, ColumnProfile]) -> RowDecoder:
    """`rows`, grouped by each id column that repeats: the declared ones, or else the inferred `candidates`.

    Rows of one person on both sides of a split would inflate the held-out metrics.
    """
    declared = {i: column for i, column in candidates.items() if rows.roles.columns[i].role == "id"}
    ids = declared or {i: column for i, column in candidates.items() if column.distinct_count >= FEW}
    indices = [i for i, column in ids.items() if rows.roles.count is not None or _has_repeats(table, i, column)]
    rows = replace(rows, id_indices=indices)
    if len(indices) < 2:
        return rows
    links = table.batches.reduce(partial(_list_links, rows), deduplicate_links)
    components = Components.from_links(links)
    sizes = np.unique(components.find_groups(links), return_counts=True)[1]
    if len(sizes) < MIN_GROUP_COUNT or 4 * sizes.max() > len(links):
        names = [rows.names[index] for index in indices]
        options = join_messages(" or ", [t"{Option('id', name)}" for name in names])
        message = Message(
            t"The ids in {format_list(names)} link too many rows for the folds to keep them all apart. "
            t"Name the one whose new values the model will meet: {options}."
        )
        raise InputError(Problem(message, "ambiguous_column", tuple(rows.names[index] for index in candidates)))
    return replace(rows, components=components)


def _has_repeats(table: Table, index: int, column: ColumnProfile) -> bool:
    """The profile's sample of the values may lack the few that repeat."""
    return column.rows_per_value > 1 or (column.scale > 1 and table.batches.reduce(partial(_count_repeats, index)) > 0)


def _count_repeats(index: int, records: RecordBatch) -> int:
    ids = records.get_column(index).drop_nulls()
    return len(ids) - ids.n_unique()


def _list_links(rows: RowDecoder, records: RecordBatch) -> Integers:
    return deduplicate_links(rows.hash_id_columns(records))
