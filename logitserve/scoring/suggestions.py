"""Which column probably holds a feature whose name is not in the header. A doubtful pair is left out."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from difflib import SequenceMatcher

from logitserve.model.features import Feature
from logitserve.model.names import to_snake_case

_MIN_MISSPELLING_RATIO = 0.85
_MIN_MARGIN = 0.05
_MAX_PAIR_COUNT = 5_000
_DIGITS = re.compile(r"\d+")


def suggest_columns(
    features: Sequence[Feature], columns: Mapping[int, str], holds_feature: Callable[[int, Feature], bool]
) -> dict[str, int]:
    """Pairs each feature with the column whose name is clearly the most like its own, and whose values fit it."""
    if len(features) * len(columns) > _MAX_PAIR_COUNT:
        return {}
    miscounted = _find_miscounted_stems(features, columns.values())
    similarities = {
        (feature.name, index): similarity
        for feature in features
        for index, name in columns.items()
        if _DIGITS.sub("#", name) not in miscounted and (similarity := _compare_names(feature, name))
    }
    by_name = {feature.name: feature for feature in features}
    pairs: dict[str, int] = {}
    while similarities:
        name, index = best = max(similarities, key=similarities.__getitem__)
        similarity = similarities.pop(best)
        if not holds_feature(index, by_name[name]):
            continue
        rivals = {pair: value for pair, value in similarities.items() if pair[0] == name or pair[1] == index}
        close = (pair for pair, value in rivals.items() if value > similarity - _MIN_MARGIN)
        if not any(holds_feature(other_index, by_name[other]) for other, other_index in close):
            pairs[name] = index
        similarities = {pair: value for pair, value in similarities.items() if pair not in rivals}
    return pairs


def _find_miscounted_stems(features: Sequence[Feature], columns: Iterable[str]) -> set[str]:
    """Among X0, X1 and X2, or V1, V2 and V3, the numbers do not show which two columns are mark1 and mark2."""
    known = {number for feature in features for number in _DIGITS.findall(feature.name)}
    return {_DIGITS.sub("#", name) for name in columns if known and not known.issuperset(_DIGITS.findall(name))}


def _compare_names(feature: Feature, column: str) -> float:
    """0 for unrelated names. Numbered names, such as exam1 and mark1, are related by their numbers."""
    if (numbers := _DIGITS.findall(feature.name)) and _DIGITS.findall(column) != numbers:
        return 0.0
    words, similarity = _split_words(column), 1.0 if numbers else 0.0
    for expected in map(_split_words, set(feature.aliases)):
        ratio = SequenceMatcher(None, "".join(expected), "".join(words), autojunk=False).ratio()
        has_suffix = words[: len(expected)] == expected  # such as a unit
        if has_suffix or ratio >= _MIN_MISSPELLING_RATIO or _is_abbreviation(words, expected):
            similarity = max(similarity, 1 + ratio)
    return similarity


def _split_words(name: str) -> list[str]:
    return to_snake_case(name[:60]).split("_")


def _is_abbreviation(short_words: list[str], words: list[str]) -> bool:
    """Whether each short word keeps the first letter, and some others, of one of `words`, in their order."""
    remaining = iter(words)

    def is_abbreviation(short: str, word: str) -> bool:
        letters = iter(word)
        return short[:1] == word[:1] and all(letter in letters for letter in short)

    return len("".join(short_words)) > 2 and all(
        any(is_abbreviation(s, word) for word in remaining) for s in short_words
    )
