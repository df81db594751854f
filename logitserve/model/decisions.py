"""What turns a probability into a decision about a person: the adverse class."""

from collections.abc import Sequence

from logitserve.messages import Option
from logitserve.model.names import format_list, normalize_level
from logitserve.options import make_option_error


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
