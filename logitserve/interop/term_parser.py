"""The name of a coefficient, as a paper, statsmodels or R writes it, parsed into its factors."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from logitserve.exceptions import InputError
from logitserve.messages import Option
from logitserve.model.names import normalize_level, normalize_name, truncate_text

TERM_SYNTAX = "A term is intercept, age, log(dose), sex=female, age:sex=female or age^2."

_INTERCEPT_NAMES = ("intercept", "const", "constant", "cons")
_LETTER = r"[^\W\d_]"
_LEVEL_NOTATIONS = [
    re.compile(r"C\(([^,)]+).*\)\[(?:T\.)?(.+)\]"),  # C(sex)[T.female]
    re.compile(r"(.*\S)\[(?:T\.)?(.+)\]"),  # sex[T.female], but not a unit, as in "weight [kg]"
    re.compile(r"(?:as\.)?factor\(([^,)]+)\)(.+)"),  # factor(cyl)6
]
_LOGARITHM = re.compile(r"(?:np\.|numpy\.)?(log1p|log|ln)\(([^()+/,-]+)\)")


class Factor(NamedTuple):
    label: str
    level: str | None = None
    transform: Literal["log", "log1p"] | None = None

    @property
    def key(self) -> str:
        return normalize_name(self.label)


@dataclass(frozen=True)
class ModelColumns:
    """The columns of a table that the model takes."""

    names: Sequence[str]
    read_levels: Callable[[str], Sequence[str]]


@dataclass(frozen=True)
class TermParser:
    """R joins a level to its column's name, as in `planMonthly`, so only `columns` can tell it from a number."""

    columns: ModelColumns | None
    is_from_r: bool

    def parse_term(self, term: str, location: str) -> tuple[Factor, ...]:
        if normalize_name(term) in _INTERCEPT_NAMES:
            return ()
        subject = f'{location}: "{truncate_text(term)}"'
        formula = re.sub(r"^I\((.+)\)$", r"\1", term.strip())
        square = re.fullmatch(r"([^=:]+?)\s*(?:\^\s*2|\*\*\s*2|²)", formula)
        parts = [square[1]] * 2 if square else re.split(rf"[:*×](?=.*{_LETTER})", formula)
        if len(parts) > 2:
            raise InputError(f"{subject} multiplies more than two fields. {TERM_SYNTAX}")
        return tuple(self._parse_factor(part.strip(), subject) for part in parts)

    def _parse_factor(self, text: str, subject: str) -> Factor:
        if logarithm := _LOGARITHM.fullmatch(text):
            return Factor(logarithm[2].strip(" `"), transform="log1p" if logarithm[1] == "log1p" else "log")
        if match := next(filter(None, (notation.fullmatch(text) for notation in _LEVEL_NOTATIONS)), None):
            text = f"{match[1]}={match[2]}"
        elif self.columns is not None and (factor := _split_column_name(text.replace("`", ""), self.columns, subject)):
            return factor
        elif self.is_from_r and re.fullmatch(r"[^=]*[a-z`][A-Z][^=]*", text):
            raise InputError(
                t"{subject} may be a level, which R joins to the name of its column. Pass {Option('data')} with a "
                t"table that the model takes, or write a level as FIELD=LEVEL and a number in lower case."
            )
        label, equals, level = (part.strip(" `") for part in text.partition("="))
        if not re.search(_LETTER, label) or re.search(r"[<>!²³≤≥]$|[\^:*×]", label) or (equals and not level):
            raise InputError(f"{subject} is not a term. {TERM_SYNTAX}")
        return Factor(label, level or None)


def _split_column_name(text: str, columns: ModelColumns, subject: str) -> Factor | None:
    """None if `text` starts with the name of no column, or gives its level after an equals sign."""
    if text in columns.names:
        return Factor(text)
    prefixes = sorted((name for name in columns.names if name and text.startswith(name)), key=len, reverse=True)
    for name in prefixes:
        if normalize_level(level := text.removeprefix(name)) in map(normalize_level, columns.read_levels(name)):
            return Factor(name, level)
    if prefixes and "=" not in text:
        level = truncate_text(text.removeprefix(prefixes[0]))
        raise InputError(f'{subject} is no column, and {prefixes[0]} has no level "{level}". {TERM_SYNTAX}')
    return None
