"""The options and config keys that shape each field's terms, with their column names resolved and checked."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Self

from logitserve.messages import MessageLike, Option
from logitserve.model.encoding import Direction
from logitserve.model.features import Category, Feature, Number
from logitserve.model.names import format_list, normalize_name
from logitserve.options import make_option_error
from logitserve.training.options import TrainingConfig

_SHAPES = ("spline", "linear")
_DIRECTIONS: tuple[Direction, ...] = ("increasing", "decreasing")


@dataclass(frozen=True)
class TermOptions:
    """Each is by the name of a variable."""

    shapes: Mapping[str, str] = field(default_factory=dict)  # "spline" or "linear"
    directions: Mapping[str, Direction] = field(default_factory=dict)
    cuts: Mapping[str, tuple[float, ...]] = field(default_factory=dict)
    interactions: Sequence[tuple[str, str]] = ()

    @classmethod
    def resolve(
        cls,
        variables: Sequence[Feature],
        config: TrainingConfig,
        effects: Mapping[str, str],
        cuts: Mapping[str, Sequence[float]],
    ) -> Self:
        """`effects` and `cuts` are the keys of the config's columns."""
        variables = [each for each in variables if isinstance(each, Number | Category)]
        pairs = {frozenset(pair): pair for pair in (_parse_interaction(variables, text) for text in config.interaction)}
        options = cls(
            _resolve_choice(variables, config, effects, _SHAPES),
            _resolve_choice(variables, config, effects, _DIRECTIONS),
            {name: tuple(sorted(set(each))) for name, each in cuts.items()},
            list(pairs.values()),
        )
        options._check_combination(config)
        return options

    def _check_combination(self, config: TrainingConfig) -> None:
        for name, shape in self.shapes.items():
            if name in self.cuts or config.terms == "scorecard":
                cause: MessageLike = "its cuts" if name in self.cuts else t"{Option('terms', 'scorecard')}"
                message = (
                    t"{name} is a step function, because of {cause}. Omit {Option(shape, name)}, or its effect key."
                )
                raise make_option_error(shape, message)
        for name, direction in self.directions.items():
            if any(name in pair for pair in self.interactions):
                message = t"{name} is {direction}, so it can be in no interaction. Omit that {Option('interaction')}."
                raise make_option_error("interaction", message)
            if config.solver != "newton":
                message = (
                    t"The trainer {config.solver} cannot impose a direction on {name}. "
                    t"Omit {Option('trainer')} and {Option('learning_rate')}, or pass {Option('terms', 'auto')}."
                )
                raise make_option_error(direction, message)
        if self.interactions and config.terms == "scorecard":
            message = (
                t"A scorecard has no interactions. Omit {Option('interaction')}, or {Option('terms', 'scorecard')}."
            )
            raise make_option_error("interaction", message)


def _resolve_choice[T: str](
    variables: Sequence[Feature], config: TrainingConfig, effects: Mapping[str, str], choices: Sequence[T]
) -> dict[str, T]:
    """For each variable, the one of `choices` that its option or, failing that, its key `effect` gives."""
    chosen: dict[str, T] = {}
    for choice in choices:
        for text in getattr(config, choice):
            if (other := chosen.setdefault(_require_variable(variables, choice, text).name, choice)) != choice:
                raise make_option_error(other, t"Pass {Option(other, text)} or {Option(choice, text)}, not both.")
    chosen = {name: choice for choice in choices for name, effect in effects.items() if effect == choice} | chosen
    for name, choice in chosen.items():
        variable = _require_variable(variables, choice, name)
        if choice != "linear" and not isinstance(variable, Number):
            message = (
                t"{name} is a category, but {choice} needs a number. Omit {Option(choice, name)}, or its effect key."
            )
            raise make_option_error(choice, message)
    return chosen


def _find_variable(variables: Sequence[Feature], text: str) -> Feature | None:
    exact = (each for each in variables if text in (each.name, each.label))
    key = normalize_name(text)
    similar = (each for each in variables if key and key in (normalize_name(each.name), normalize_name(each.label)))
    return next(exact, None) or next(similar, None)


def _require_variable(variables: Sequence[Feature], option: str, text: str) -> Feature:
    if (variable := _find_variable(variables, text)) is None:
        message = t"{Option(option, text)} names no feature of the model. Features: {_format_variables(variables)}."
        raise make_option_error(option, message)
    return variable


def _parse_interaction(variables: Sequence[Feature], text: str) -> tuple[str, str]:
    """A column's name may itself contain a colon, so each colon is tried as the separator."""
    for index in (index for index, character in enumerate(text) if character == ":"):
        first, second = _find_variable(variables, text[:index]), _find_variable(variables, text[index + 1 :])
        if first is not None and second is not None and first is not second:
            return first.name, second.name
    message = t"{Option('interaction', text)} must name two different features, as A:B. Features: "
    raise make_option_error("interaction", message + t"{_format_variables(variables)}.")


def _format_variables(variables: Sequence[Feature]) -> str:
    return format_list([each.name for each in variables], 40)
