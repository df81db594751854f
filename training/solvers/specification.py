"""What to fit: the features, the classes, and the user's options with their column names resolved."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Self

from logitserve.exceptions import InputError
from logitserve.messages import Option
from logitserve.model.derived import Derived, list_date_variables
from logitserve.model.features import Feature, Floats, Number
from logitserve.model.names import format_list
from logitserve.model.terms import ModelTerm
from logitserve.options import make_option_error
from logitserve.training.data.dataset import Dataset
from logitserve.training.data.prevalence import ClassSampling
from logitserve.training.options import TrainingConfig
from logitserve.training.solvers.term_options import TermOptions


@dataclass(frozen=True)
class ModelSpecification:
    features: Sequence[Feature]
    class_count: int
    config: TrainingConfig
    term_options: TermOptions = field(default_factory=TermOptions)
    derived: Sequence[Derived] = ()  # the candidates that the dates give
    is_fold: bool = False  # A fold may lack the rows for a forced spline that the whole table supports.
    sampling: ClassSampling | None = None  # given a prevalence
    is_comparison: bool = False  # Only the metrics of such a model are reported.

    @classmethod
    def from_dataset(cls, dataset: Dataset, config: TrainingConfig) -> Self:
        features, class_count = dataset.features, len(dataset.classes)
        return cls.resolve(features, class_count, config, dataset.sample.values, dataset.effects, dataset.cuts)

    @classmethod
    def resolve(
        cls,
        features: Sequence[Feature],
        class_count: int,
        config: TrainingConfig,
        values: Floats,
        effects: Mapping[str, str],
        cuts: Mapping[str, Sequence[float]],
    ) -> Self:
        """`values` are rows of `features`. `effects` and `cuts` are the keys of the config's columns."""
        derived = list_date_variables(features, values)
        options = TermOptions.resolve([*features, *derived], config, effects, cuts)
        return cls(features, class_count, config, options, derived)._check_terms()

    def _check_terms(self) -> Self:
        """The specification, without the transforms of step functions, on which they have no effect."""
        if self.class_count > 2 and self.config.terms == "scorecard":
            message = t"{Option('terms', 'scorecard')} is for two classes, and the target has {self.class_count}."
            raise make_option_error("terms", message)
        if self.class_count > 2 and self.term_options.directions:
            name, direction = next(iter(self.term_options.directions.items()))
            message = t"{name} cannot be {direction}: that is for two classes, and the target has {self.class_count}."
            raise make_option_error(direction, message)
        features = [
            each.model_copy(update={"transform": None})
            if isinstance(each, Number) and self.has_steps(each.name)
            else each
            for each in self.features
        ]
        return replace(self, features=features)

    @property
    def variables(self) -> list[Feature]:
        return [*self.features, *self.derived]

    def has_steps(self, number: str) -> bool:
        return self.config.terms == "scorecard" or number in self.term_options.cuts

    def may_interact(self, variable: str) -> bool:
        return self.config.terms != "scorecard" and variable not in self.term_options.directions

    @property
    def margin_knot_count(self) -> int:
        """Of a number in an interaction, which has the square of this many weights for each class but one."""
        return 9 if self.class_count <= 3 else 5

    @property
    def is_exact(self) -> bool:
        """Whether the solver must reach the optimum, or only come close enough for held-out metrics."""
        return not self.is_comparison and (self.config.is_linear or not self.is_fold)

    def with_config(self, **options: object) -> Self:
        return replace(self, config=self.config.model_copy(update=options))

    def to_linear(self) -> Self:
        """The linear model of the same features, with no spline, steps, direction or interaction."""
        return replace(self.with_config(terms="linear"), term_options=TermOptions(), is_comparison=True)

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
