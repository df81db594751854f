"""The labels of a target column: their spellings, and the class of each row."""

import re
from collections import Counter
from collections.abc import Collection, Mapping, Sequence

import numpy as np
import polars as pl

from logitserve.exceptions import InputError, Problem
from logitserve.messages import Message, Option
from logitserve.model.features import Integers
from logitserve.model.names import format_level, normalize_level, truncate_text
from logitserve.tables.decoder import MISSING_NUMBERS, map_distinct

_NUMBER = re.compile(r"[-+]?\d*[.,]?\d+(e[-+]?\d+)?")


def count_labels(column: pl.Series) -> Counter[str]:
    """The row count of each distinct text. The counts of several batches add up."""
    return Counter(dict(column.alias("text").value_counts().iter_rows()))


def merge_spellings(counts: Mapping[str, int], missing: Collection[str]) -> Counter[str]:
    """The row count of each level, under its commonest spelling. `missing` holds normalised spellings to omit."""
    spellings: dict[str, str] = {}
    merged: Counter[str] = Counter()
    for text, count in sorted(counts.items(), key=lambda item: (-item[1], item[0])):
        if (key := normalize_level(text)) not in missing:
            merged[spellings.setdefault(key, key if is_number(key) else format_level(text))] += count
    return merged


def is_number(level: str) -> bool:
    return bool(_NUMBER.fullmatch(level))


def sort_levels(levels: Collection[str]) -> list[str]:
    """Numbers by value, and anything else alphabetically."""
    if all(map(is_number, levels)):
        return sorted(levels, key=lambda level: (float(level.replace(",", ".")), level))
    return sorted(levels, key=lambda level: (normalize_level(level), level))


def match_spelling(
    counts: Mapping[str, int], spellings: Sequence[Sequence[str]], source: str, missing: Collection[str] = ()
) -> list[str]:
    """Which of a model's `spellings` of its classes the labels in `counts` use. `source` names their table."""
    declared = {normalize_level(label) for spelling in spellings for label in spelling}
    labels = merge_spellings(counts, {*MISSING_NUMBERS, *map(normalize_level, missing)} - declared)
    if not labels:
        raise InputError(t"{source}: the target column is empty. Name the column of labels with {Option('target')}.")

    def find_unknown_labels(spelling: Sequence[str]) -> list[str]:
        known = set(map(normalize_level, spelling))
        return [label for label in labels if normalize_level(label) not in known]

    best = min(spellings, key=lambda spelling: sum(labels[label] for label in find_unknown_labels(spelling)))
    if unknown := find_unknown_labels(best):
        expected = " or ".join("/".join(spelling) for spelling in spellings)
        message = Message(t'{source}: the label is "{truncate_text(unknown[0])}", but the labels must be {expected}.')
        raise InputError(Problem(message, "unknown_label", context={"label": unknown[0], "found": list(labels)}))
    return list(best)


def decode_labels(column: pl.Series, spelling: Sequence[str]) -> Integers:
    """Each row's index in `spelling`, and −1 if it has no such label. `column` may have any dtype."""
    indices = {normalize_level(label): index for index, label in enumerate(spelling)}
    return map_distinct(column, lambda text: indices.get(normalize_level(text), -1)).astype(np.intp)
