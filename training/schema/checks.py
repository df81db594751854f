"""The checks that need the decoded rows."""

from collections.abc import Iterator

import numpy as np

from logitserve.exceptions import Problem
from logitserve.messages import Message, Option
from logitserve.model.features import Number
from logitserve.model.names import normalize_name
from logitserve.tables.table import Table
from logitserve.training.schema.assembly import DecodedRows
from logitserve.training.schema.outliers import find_outliers
from logitserve.training.schema.parse_errors import check_extra_header_rows, describe_invalid_cells, describe_outliers
from logitserve.training.schema.row_decoder import RowDecoder
from logitserve.training.schema.target_leakage import find_date_leaks, find_leak

_MAX_SUGGESTED_LEVELS = 30


def find_problems(table: Table, rows: RowDecoder, decoded: DecodedRows) -> Iterator[Problem]:
    """The first problem of each column. Keeping a column overrules all but an invalid cell."""
    is_decoded = not np.isinf(decoded.totals.maxima).any()
    date_leaks = dict(find_date_leaks(list(rows.features.values()), decoded.sample)) if is_decoded else {}
    for i, (index, feature) in enumerate(rows.features.items()):
        name, column = rows.names[index], feature.mask_special(decoded.sample.values[:, i])
        extremes = decoded.totals.minima[i], decoded.totals.maxima[i]
        if extremes[0] < feature.bounds[0] or extremes[1] > feature.bounds[1]:
            if feature.is_number:
                check_extra_header_rows(table)
            options = ["category", "drop"] if len(np.unique(column)) <= _MAX_SUGGESTED_LEVELS else ["drop"]
            yield describe_invalid_cells(table, rows, index, feature, [Option(option, name) for option in options])
        elif rows.roles.columns[index].keep:
            continue
        elif leak := date_leaks.get(feature.name) or find_leak(feature, decoded.sample, i):
            message = Message(
                t"{name} {leak}, so it probably restates the target. "
                t"Pass {Option('drop', name)} or, if it is really known beforehand, {Option('keep', name)}."
            )
            yield Problem(message, "target_leakage", (name,))
        elif isinstance(feature, Number) and (outliers := find_outliers(column, extremes)):
            yield describe_outliers(table, rows, index, feature, outliers)
    yield from _find_name_collisions(rows)


def _find_name_collisions(rows: RowDecoder) -> Iterator[Problem]:
    target = rows.names[rows.roles.target]
    owners = {"id": "the id that requests may send", normalize_name(target): target}
    for index, feature in rows.features.items():
        name, key = rows.names[index], normalize_name(feature.name)
        if key in owners:
            option = Option("map", f"{name if rows.names.count(name) == 1 else f'#{index + 1}'}={key}_{index + 1}")
            message = t'"{name}" and "{owners[key]}" would both be the field {feature.name}. Rename one, as in {option}'
            yield Problem(Message(message), "duplicate_field", (name,))
        owners[key] = name
