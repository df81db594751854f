"""Messages that refer to options, which each interface spells in its own syntax.

A message is written as a template string, and holds no flag or query syntax:

    Message(t"{name} is constant. Pass {Option('drop', name)}.")
"""

import shlex
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from string.templatelib import Template, convert


@dataclass(frozen=True)
class Option:
    """An option by its Python keyword. A `value` of None refers to the option itself, and True sets a switch."""

    name: str
    value: str | float | None = None


type OptionGroup = tuple[Option, ...]
type OptionFormatter = Callable[[OptionGroup], str]
type MessageLike = str | Template | Message
type Notifier = Callable[[MessageLike], object]


def format_keywords(options: OptionGroup) -> str:
    """Python syntax: `target='y', drop=['a', 'b']`."""
    grouped: dict[str, list[object]] = {}
    for option in options:
        grouped.setdefault(option.name, []).append(option.value)
    return ", ".join(
        f"{name}=" if values == [None] else f"{name}={values[0] if len(values) == 1 else values!r}"
        for name, values in grouped.items()
    )


def format_flags(options: OptionGroup) -> str:
    """Shell syntax that can be pasted: `--target y --missing=-999 --drop 'First name'`."""
    words = []
    for option in options:
        flag, value = get_flag(option.name), str(option.value)
        if option.value is None or option.value is True:
            words.append(flag)
        else:
            words.append(flag + ("=" if value.startswith("-") else " ") + _quote_value(value))
    return " ".join(words)


def _quote_value(value: str) -> str:
    """A value that ends in punctuation is quoted too, to tell it from the sentence around it."""
    quoted = shlex.quote(value)
    return f"'{value}'" if quoted == value and value.endswith((".", ",")) else quoted


def get_flag(name: str) -> str:
    return "--models" if name == "models_directory" else f"--{name.replace('_', '-')}"


@dataclass(frozen=True, init=False)
class Message:
    """The concatenation of `pieces`.

    A template may interpolate an `Option`, a list of options that are passed together, or another message.
    """

    parts: tuple[str | OptionGroup, ...]

    def __init__(self, *pieces: MessageLike) -> None:
        object.__setattr__(self, "parts", tuple(part for piece in pieces for part in _iterate_parts(piece)))

    def __str__(self) -> str:
        return self.render(format_keywords)

    @property
    def options(self) -> list[Option]:
        return [option for part in self.parts if not isinstance(part, str) for option in part]

    def render(self, format_options: OptionFormatter) -> str:
        return "".join(part if isinstance(part, str) else format_options(part) for part in self.parts)


def join_messages(separator: str, messages: Sequence[MessageLike]) -> Message:
    return Message(*[piece for message in messages for piece in (separator, message)][1:])


def _iterate_parts(piece: object, format_spec: str = "") -> Iterator[str | OptionGroup]:
    match piece:
        case Message():
            yield from piece.parts
        case Template():
            for item in piece:
                if isinstance(item, str):
                    yield item
                else:
                    yield from _iterate_parts(convert(item.value, item.conversion), item.format_spec)
        case Option():
            yield (piece,)
        case [Option(), *_]:
            yield tuple(option for option in piece if isinstance(option, Option))
        case _:
            yield format(piece, format_spec)
