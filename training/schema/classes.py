"""The classes of a target column, and which of two is the positive one."""

import re
from collections.abc import Mapping, Sequence

import polars as pl

from logitserve.exceptions import InputError, Problem
from logitserve.messages import Message, Option
from logitserve.model.names import format_list, normalize_level
from logitserve.tables.decoder import MISSING_TEXT
from logitserve.tables.labels import is_number, merge_spellings, sort_levels
from logitserve.tables.table import Table
from logitserve.training.schema import patterns
from logitserve.training.schema.levels import list_missing_spellings
from logitserve.training.schema.roles import Roles

type _Counts = Mapping[str, int]  # the rows of each label

MAX_CLASS_COUNT = 100

_MAX_PLACEHOLDER_SHARE = 0.1
_BOOLEAN_PAIRS = [["0", "1"], ["false", "true"], ["no", "yes"]]
_OPPOSITES = [
    *_BOOLEAN_PAIRS,
    *map(str.split, ["n y", "f t", "- +", "negative positive", "neg pos", "fail pass", "failed passed"]),
    *map(
        str.split, ["absent present", "good bad", "failure success", "nein ja", "nee ja", "non oui", "no sí", "no si"]
    ),
    *map(str.split, ["não sim", "нет да", "否 是", "falsch wahr", "faux vrai"]),
    *map(str.split, ["nej ja", "nei ja", "nie tak", "ne ano", "hayır evet", "いいえ はい", "아니오 예", "لا نعم"]),
]


def infer_classes(
    table: Table, roles: Roles, positive: str | None, served: str | None, problems: list[Problem], texts: _Counts
) -> list[str]:
    """The classes among the distinct `texts` of the target. Of two, the positive one comes second.

    `served` is the served version's positive class. `problems` gains a question about a doubtful class.
    """
    target, keep = (table.names or [])[roles.target], roles.columns[roles.target].keep
    missing = [*table.decoder.missing, *map(normalize_level, roles.columns[roles.target].missing)]
    counts = merge_spellings(texts, MISSING_TEXT if keep else list_missing_spellings(texts, ()))
    # A spelling such as 0 may mark a missing feature value, and still be one of two classes.
    if len(remaining := merge_spellings(counts, missing)) >= 2:
        counts = remaining
    classes = sort_levels(counts)
    _check_class_count(target, classes)
    if len(classes) > 2:
        if not keep and (question := _find_doubtful_class(target, classes, counts)):
            problems.append(Problem(question, "ambiguous_column", (target,)))
        elif positive is not None:
            raise InputError(
                t"{Option('positive')} is for two classes, and {target} has {len(classes)}: {format_list(classes)}."
            )
        return classes
    if positive is None:
        positive = _find_affirmative(classes) or _choose_positive(classes, counts, served)
    return order_classes(target, classes, positive)


def order_classes(target: str, classes: Sequence[str], positive: str) -> list[str]:
    """The two `classes`, with `positive` second."""
    key = normalize_level(positive)
    if key not in map(normalize_level, classes):
        raise InputError(t"{Option('positive', positive)} is not a label of {target}: {format_list(classes)}.")
    return sorted(classes, key=lambda label: normalize_level(label) == key)


def list_spellings(classes: list[str]) -> list[list[str]]:
    """How later tables may write the classes: yes and no, true and false, and 1 and 0 stand for each other."""
    keys = [normalize_level(label) for label in classes]
    step = 1 if keys in _BOOLEAN_PAIRS else -1
    others = [pair[::step] for pair in _BOOLEAN_PAIRS] if keys[::step] in _BOOLEAN_PAIRS else []
    return [classes, *(pair for pair in others if pair != keys)]


def _find_affirmative(classes: Sequence[str]) -> str | None:
    for label, other in (classes, classes[::-1]):
        key, other_key = normalize_level(label), normalize_level(other)
        is_negated = re.fullmatch(rf"(not?|non)[-_ ]?{re.escape(key)}", other_key)
        if key in ("1", "true", "yes") or [other_key, key] in _OPPOSITES or is_negated:
            return label
    return None


def _choose_positive(classes: Sequence[str], counts: _Counts, served: str | None) -> str:
    """The served positive class, or else the rarer. Of nearly equal ones it is the second, in every sample."""
    if served is not None and normalize_level(served) in map(normalize_level, classes):
        return served
    first, second = (counts[label] for label in classes)
    total = first + second
    return classes[0] if second - first > min(max(total / 10, 3 * total**0.5), total / 4) else classes[1]


def _check_class_count(target: str, classes: Sequence[str]) -> None:
    remedy = t"Name a column of classes with {Option('target')}."
    if len(classes) < 2:
        content = f"only one class, {classes[0]}" if classes else "no label"
        raise InputError(
            t"The target {target} has {content}, so there is nothing to predict. {remedy} "
            t"Or, if a blank cell means another class, write that class in."
        )
    is_integer = all(label.lstrip("-").isdigit() for label in classes)
    if all(map(is_number, classes)) and len(classes) > (20 if is_integer else 10):
        raise InputError(
            t"The target {target} looks continuous: it has numbers from {classes[0]} to {classes[-1]}. "
            t"Logistic regression predicts classes, so cut it into bands first. {remedy}"
        )
    if len(classes) > MAX_CLASS_COUNT:
        raise InputError(t"The target {target} has over {MAX_CLASS_COUNT} classes, which is the limit. {remedy}")


def _find_doubtful_class(target: str, classes: Sequence[str], counts: _Counts) -> Message | None:
    """A third class may be a missing label, or another spelling of the first two."""
    prefix, keep = f"The target {target} has the labels {format_list(classes)}.", Option("keep", target)
    keys = set(map(normalize_level, classes))
    initials = [key[0] for key in keys if len(key) > 3 and key.isalpha()]
    has_abbreviations = len(keys) <= 4 and any(initials.count(key) == 1 for key in keys)
    if has_abbreviations or keys <= {word for pair in _OPPOSITES[:5] for word in pair}:
        return Message(t"{prefix} Spell each class in one way or, if these all differ, pass {keep}.")
    labels = pl.Series(classes)
    is_placeholder = labels.str.contains(patterns.PLACEHOLDER)
    if {"0", "1"} <= keys and "8" not in keys:  # Beside 0 and 1, any word or a 9 is suspect too.
        is_placeholder |= labels.str.contains(r"^(\D+|-?9)$")
    # So are a few rows beside two opposites, unless they continue 0 and 1 as a count does.
    for pair in filter(keys.issuperset, _OPPOSITES):
        others = [label for label in classes if normalize_level(label) not in pair]
        if sum(counts[label] for label in others) < _MAX_PLACEHOLDER_SHARE * sum(counts.values()):
            is_placeholder |= labels.is_in([label for label in others if not label.isdigit()])
    placeholders = labels.filter(is_placeholder)
    if 0 < len(placeholders) <= len(classes) - 2:
        options = [Option("missing", label) for label in placeholders]
        return Message(t"{prefix} To exclude the rows with no real label, pass {options}. Otherwise pass {keep}.")
    return None
