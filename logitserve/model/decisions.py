"""What turns a probability into a decision about a person: the adverse class, and points."""

import math
from collections.abc import Sequence
from typing import Self

from pydantic import Field

from logitserve.messages import Option
from logitserve.model.features import FrozenModel
from logitserve.model.names import format_list, normalize_level
from logitserve.options import make_option_error


class PointScale(FrozenModel):
    """Points are linear in the log-odds against the adverse class."""

    base: float = Field(description="The points at `odds`.")
    odds: float = Field(gt=0, description="To 1, against the adverse class.")
    doubling: float = Field(gt=0, description="The points that each doubling of those odds adds.")

    @classmethod
    def from_text(cls, text: str) -> Self:
        base, odds, doubling = map(float, text.split(":"))
        return cls(base=base, odds=odds, doubling=doubling)

    def __str__(self) -> str:
        return f"{self.base:.12g}:{self.odds:.12g}:{self.doubling:.12g}"

    @property
    def factor(self) -> float:
        """The points for one unit of log-odds against the adverse class."""
        return self.doubling / math.log(2)

    @property
    def offset(self) -> float:
        """The points at even odds."""
        return self.base - self.factor * math.log(self.odds)

    def describe(self, adverse: str | None) -> str:
        return (
            f'{self.base:g} points mean odds of {self.odds:g} to 1 against "{adverse}", the adverse class. '
            f"Each {self.doubling:g} more double those odds."
        )


def require_two_classes(option: str, classes: Sequence[str]) -> None:
    if len(classes) != 2:
        message = t"{Option(option)} is for two classes, but there are {len(classes)}: {format_list(classes)}."
        raise make_option_error(option, message)


def match_class(option: str, label: str, classes: Sequence[str], spellings: Sequence[Sequence[str]]) -> str:
    """Return the class that `label` names, in any of its `spellings`."""
    for spelling in (classes, *spellings):
        for name, alias in zip(classes, spelling, strict=True):
            if normalize_level(alias) == normalize_level(label):
                return name
    raise make_option_error(option, t"{Option(option, label)} is not a class. The classes are {format_list(classes)}.")
