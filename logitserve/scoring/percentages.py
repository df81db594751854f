"""Plain numbers for a field that was trained on percentages: 0.14 may mean 14%, or 0.14%."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from logitserve.exceptions import InputError, Problem
from logitserve.messages import Message, Option
from logitserve.model.features import Feature, Number
from logitserve.model.names import format_list, normalize_name
from logitserve.tables.decoder import MAX_FRACTION, Decoder
from logitserve.tables.table import Table

_MIN_VALUE_COUNT = 5  # A few small percentages are no evidence.


def resolve_percentages(table: Table, features: Sequence[Feature], columns: Mapping[str, int]) -> Decoder:
    """Return the table's decoder, told which columns hold fractions. `columns` has the index of each field."""
    fields = [each for each in features if isinstance(each, Number) and each.unit == "%" and each.name in columns]
    scales = _parse_scales(table.percent, [field.name for field in fields])
    unknown = [each for each in fields if each.name not in scales and _holds_fractions(table, each, columns[each.name])]
    if unknown:
        names = [field.name for field in unknown]
        fraction, points = (
            [Option("percent", f"{name}={scale}") for name in names] for scale in ("fraction", "points")
        )
        message = Message(
            t"{table.source}: the model was trained on percentages for {format_list(names)}, such as "
            t"{unknown[0].training_range[1]:g}%, but the values here look like fractions. "
            t"If 0.14 means 14%, pass {fraction}. If it means 0.14%, pass {points}."
        )
        raise InputError(Problem(message, "ambiguous_scale", context={"fields": names}))
    fractions = frozenset(str(columns[name]) for name, scale in scales.items() if scale == "fraction")
    return replace(table.decoder, fraction_columns=fractions) if fractions else table.decoder


def _parse_scales(pairs: Sequence[str], field_names: Sequence[str]) -> dict[str, str]:
    scales, names = {}, {normalize_name(name): name for name in field_names}
    for pair in pairs:
        name, _, scale = pair.rpartition("=")
        if normalize_name(name) not in names or scale not in ("fraction", "points"):
            raise InputError(
                t"{Option('percent', pair)} must be FIELD=fraction or FIELD=points. "
                t"The fields that were trained on percentages are: {format_list(field_names, 40) or 'none'}."
            )
        scales[names[normalize_name(name)]] = scale
    return scales


def _holds_fractions(table: Table, field: Number, index: int) -> bool:
    """Whether the first batch has only plain numbers, not all whole, and all far below the training maximum."""
    numbers = table.decoder.decode_numbers(table.head.get_column(index), field.missing)
    values = np.abs(numbers.values[np.isfinite(numbers.values)])
    if "%" in numbers.unit_counts or np.count_nonzero(values % 1) < _MIN_VALUE_COUNT:
        return False
    return bool(values.max() <= min(MAX_FRACTION, max(map(abs, field.training_range)) / 10))
