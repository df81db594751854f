"""What to fit: the features, the classes, and the user's options with their column names resolved."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

from logitserve.exceptions import InputError
from logitserve.messages import Option
from logitserve.model.features import Feature, Number
from logitserve.model.names import format_list, normalize_name
from logitserve.model.terms import ModelTerm
from logitserve.options import make_option_error
from logitserve.training.data.prevalence import ClassSampling
from logitserve.training.options import TrainingConfig


@dataclass(frozen=True)
class ModelSpecification:
    features: Sequence[Feature]
    class_count: int
    config: TrainingConfig
    spline_fields: Sequence[str] = ()
    interactions: Sequence[tuple[str, str]] = ()
    linear_fields: Sequence[str] = ()
    is_fold: bool = False  # A fold may lack the rows for a forced spline that the whole table supports.
    sampling: ClassSampling | None = None  # given a prevalence

    @classmethod
    def resolve(cls, features: Sequence[Feature], class_count: int, config: TrainingConfig) -> Self:
        splines = {text: _require_feature(features, "spline", text) for text in config.spline}
        linear_fields = [_require_feature(features, "linear", text).name for text in config.linear]
        for text, feature in splines.items():
            if not isinstance(feature, Number):
                message = t"{Option('spline', text)} names a category, but a spline needs a number. Omit it."
                raise make_option_error("spline", message)
            if feature.name in linear_fields:
                message = t"Pass {Option('spline', text)} or {Option('linear', text)}, not both."
                raise make_option_error("spline", message)
        pairs = {frozenset(pair): pair for pair in (_parse_interaction(features, text) for text in config.interaction)}
        spline_fields = list(dict.fromkeys(feature.name for feature in splines.values()))
        return cls(features, class_count, config, spline_fields, list(pairs.values()), linear_fields)

    @property
    def margin_knot_count(self) -> int:
        """Of a number in an interaction, which has the square of this many weights for each class but one."""
        return 9 if self.class_count <= 3 else 5

    def with_config(self, **options: object) -> Self:
        return replace(self, config=self.config.model_copy(update=options))

    def to_linear(self) -> Self:
        """The linear model of the same features, with no spline or interaction."""
        return replace(self.with_config(terms="linear"), spline_fields=(), interactions=())

    def count_weights(self, terms: Sequence[ModelTerm]) -> int:
        return sum(term.column_count for term in terms) * (self.class_count - 1)

    def check_size(self, terms: Sequence[ModelTerm]) -> None:
        if (weight_count := self.count_weights(terms)) > self.config.max_weights:
            widest = sorted(terms, key=lambda term: -term.column_count)[:5]
            raise InputError(
                t"The model would have {weight_count:,} weights (encoded columns × (classes − 1)), over the limit of "
                t"{self.config.max_weights:,}. The widest columns are: "
                t"{format_list([f'{term.name} ({term.column_count:,})' for term in widest])}. "
                t"Exclude some with {Option('drop')}, or raise {Option('max_weights')}."
            )


def _find_feature(features: Sequence[Feature], text: str) -> Feature | None:
    exact = (feature for feature in features if text in (feature.name, feature.label))
    key = normalize_name(text)
    similar = (f for f in features if key and key in (normalize_name(f.name), normalize_name(f.label)))
    return next(exact, None) or next(similar, None)


def _require_feature(features: Sequence[Feature], option: str, text: str) -> Feature:
    if (feature := _find_feature(features, text)) is None:
        message = t"{Option(option, text)} names no feature of the model. Features: {_format_features(features)}."
        raise make_option_error(option, message)
    return feature


def _parse_interaction(features: Sequence[Feature], text: str) -> tuple[str, str]:
    """A column's name may itself contain a colon, so each colon is tried as the separator."""
    for index in (index for index, character in enumerate(text) if character == ":"):
        first, second = _find_feature(features, text[:index]), _find_feature(features, text[index + 1 :])
        if first is not None and second is not None and first is not second:
            return first.name, second.name
    message = t"{Option('interaction', text)} must name two different features, as A:B. Features: "
    raise make_option_error("interaction", message + t"{_format_features(features)}.")


def _format_features(features: Sequence[Feature]) -> str:
    return format_list([feature.name for feature in features], 40)
