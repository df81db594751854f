"""Declaring a command and its flags."""

import argparse
from collections.abc import Callable
from typing import Any, Literal, get_args, get_origin

from logitserve.messages import get_flag
from logitserve.options import Options

type Commands = argparse._SubParsersAction[argparse.ArgumentParser]

FILE_HELP = "CSV, Excel, Parquet, JSON Lines, SPSS, Stata, SAS or a database URL; - is standard input"


def add_command(
    commands: Commands, command: Callable[..., int | None], purpose: str, *groups: type[Options]
) -> Callable[..., object]:
    """Add the command that `run_NAME` implements, with a flag for each option, and return its `add_argument`."""
    name = command.__name__.removeprefix("run_")
    subparser = commands.add_parser(name, help=purpose, description=purpose, allow_abbrev=False)
    subparser.add_argument("--models", metavar="DIRECTORY", help="the store (default: ./models, then the bundled)")
    subparser.set_defaults(command=command)
    for group in groups:
        _add_options(subparser, group)
    return subparser.add_argument


def add_model_arguments(add: Callable[..., object]) -> None:
    add("name", metavar="NAME", help="the model")
    add("--version", metavar="V", help="default: the served version")


def _add_options(parser: argparse.ArgumentParser, group: type[Options]) -> None:
    """Values stay text: `parse_options` converts them and checks their ranges."""
    section = parser.add_argument_group((group.__doc__ or "").partition("\n")[0].lower())
    for name, field in group.model_fields.items():
        declaration: dict[str, Any] = {"metavar": field.title, "required": field.is_required()}
        if field.annotation is bool:
            declaration = {"action": "store_true"}
        elif get_origin(field.annotation) is list:
            declaration["action"] = "append"
        for alternative in (field.annotation, *get_args(field.annotation)):
            if get_origin(alternative) is Literal:
                declaration["metavar"] = "|".join(get_args(alternative))
        help_text = (field.description or "").replace("%", "%%")
        section.add_argument(get_flag(name), default=argparse.SUPPRESS, help=help_text, **declaration)
