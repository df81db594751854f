"""The checks that need the decoded rows."""

from collections.abc import Iterator

import numpy as np

from logitserve.exceptions import Problem
from logitserve.messages import Message, Option
from logitserve.model.features import Number
from logitserve.model.names import normalize_name
from logitserve.tables.table import Table
from logitserve.training.data.dataset import Batch
from logitserve.training.data.totals import Totals
from logitserve.training.schema.outliers import find_outliers
from logitserve.training.schema.parse_errors import check_extra_header_rows, describe_invalid_cells, describe_outliers
from logitserve.training.schema.questions import make_question
from logitserve.training.schema.row_decoder import RowDecoder
from logitserve.training.schema.target_leakage import find_date_leaks, find_leak

_MAX_SUGGESTED_LEVELS = 30


def find_problems(table: Table, rows: RowDecoder, sample: Batch, totals: Totals) -> Iterator[Problem]:
    """The first problem of each column. Keeping a column overrules all but an invalid cell."""
    is_decoded = not np.isinf(totals.maxima).any()
    date_leaks = dict(find_date_leaks(list(rows.features.values()), sample)) if is_decoded else {}
    for i, (index, feature) in enumerate(rows.features.items()):
        name, column = rows.names[index], feature.mask_special(sample.values[:, i])
        extremes = totals.minima[i], totals.maxima[i]
        if extremes[0] < feature.bounds[0] or extremes[1] > feature.bounds[1]:
            if feature.is_number:
                check_extra_header_rows(table)
            options = ["category", "drop"] if len(np.unique(column)) <= _MAX_SUGGESTED_LEVELS else ["drop"]
            yield describe_invalid_cells(table, rows, index, feature, [Option(option, name) for option in options])
        elif rows.roles.columns[index].keep:
            continue
        elif leak := date_leaks.get(feature.name) or find_leak(feature, sample, i):
            finding = f"{leak}, so it probably restates the target"
            yield from make_question(name, finding, "target_leakage", drop="so", keep="it is known beforehand").problems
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
