"""The checks that need the decoded rows."""

from collections.abc import Sequence

import numpy as np

from logitserve.exceptions import Problem
from logitserve.messages import Message, Option
from logitserve.model.features import Feature, Number
from logitserve.model.names import normalize_name
from logitserve.tables.table import Table
from logitserve.training.data.dataset import Batch
from logitserve.training.data.totals import Totals
from logitserve.training.schema import patterns
from logitserve.training.schema.codes import is_group_code
from logitserve.training.schema.columns import describe_possible_code
from logitserve.training.schema.outliers import find_outliers
from logitserve.training.schema.parse_errors import check_extra_header_rows, describe_invalid_cells, describe_outliers
from logitserve.training.schema.row_decoder import RowDecoder
from logitserve.training.schema.target_leakage import find_leaks

_MAX_SUGGESTED_LEVELS = 30


def find_problems(table: Table, rows: RowDecoder, sample: Batch, totals: Totals) -> list[Problem]:
    """The problems of every column. Keeping a column overrules all but an invalid cell."""
    features = list(rows.features.values())
    problems = []
    for i, (index, feature) in enumerate(rows.features.items()):
        if not isinstance(feature, Number):
            continue
        extremes = totals.minima[i], totals.maxima[i]
        if extremes[0] < feature.bounds[0] or extremes[1] > feature.bounds[1]:
            check_extra_header_rows(table)
            has_few_values = len(np.unique(sample.values[:, i])) <= _MAX_SUGGESTED_LEVELS
            alternatives = [
                Option(name, feature.label) for name in (["category", "drop"] if has_few_values else ["drop"])
            ]
            problems.append(describe_invalid_cells(table, rows, index, feature, alternatives))
        elif rows.roles.columns[index].keep:
            continue
        elif (
            rows.roles.columns[index].type is None
            and not patterns.QUANTITY_NAME.fullmatch(feature.name)
            and is_group_code(sample, i)
        ):
            problems.append(describe_possible_code(feature.label, "numbers groups of rows in no meaningful order"))
        elif outliers := find_outliers(sample.values[:, i], extremes):
            problems.append(describe_outliers(table, rows, index, feature, outliers))
    exempt = {rows.names[index] for index in rows.features if rows.roles.columns[index].keep}
    exempt |= {str(problem.location[0]) for problem in problems}
    target = rows.names[rows.roles.target]
    problems += [leak for leak in find_leaks(features, sample, target) if leak.location[0] not in exempt]
    return problems + _find_name_collisions(features, target)


def _find_name_collisions(features: Sequence[Feature], target: str) -> list[Problem]:
    problems: list[Problem] = []
    labels = {"id": "the id that requests may send", normalize_name(target): target}
    for feature in features:
        key = normalize_name(feature.name)
        if key in labels:
            option = Option("map", f"{feature.label}={feature.name}_{len(problems) + 2}")
            message = Message(
                t'"{feature.label}" and "{labels[key]}" would both be the field {feature.name}. '
                t"Rename one, as in {option}"
            )
            problems.append(Problem(message, "duplicate_field", (feature.label,)))
        labels[key] = feature.label
    return problems
