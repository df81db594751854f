"""Odds ratios for a reader. Each is the contrast of two rows, so it equals the ratio of their predicted odds."""

import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from string.templatelib import Template

import numpy as np

from logitserve.model.artifact import ModelArtifact
from logitserve.model.encoding import Encoder, Encoding, Imputer
from logitserve.model.features import UNBOUNDED, Category, Feature, Floats, Integers, Number
from logitserve.model.predictor import Z_95
from logitserve.model.terms import ModelTerm
from logitserve.reports.contrasts import Contrast, list_level_contrasts, list_number_contrasts
from logitserve.reports.formatting import format_value


@dataclass(frozen=True)
class OddsRatio:
    feature: Feature
    class_name: str  # against the first class
    change: Template  # what changes, such as "per 10 more" or "m, against f, where Dept is A"
    log_ratio: float
    standard_error: float | None

    @property
    def ratios(self) -> tuple[float, ...]:
        """The low end of the 95% interval, the ratio, and the high end."""
        margin = Z_95 * (self.standard_error or 0)
        return tuple(math.exp(min(self.log_ratio + sign * margin, 700)) for sign in (-1, 0, 1))

    @property
    def p_value(self) -> float | None:
        return math.erfc(abs(self.log_ratio / self.standard_error) / math.sqrt(2)) if self.standard_error else None


def list_odds_ratios(artifact: ModelArtifact) -> list[OddsRatio]:
    """Return the ratios of each variable, for each class but the first. A curve has none."""
    calculator = _Calculator(artifact)
    return [ratio for feature in artifact.variables.values() for ratio in calculator.compute_ratios(feature)]


class _Calculator:
    def __init__(self, artifact: ModelArtifact) -> None:
        self._artifact = artifact
        self._variables = artifact.variables
        self._weights = np.array(artifact.weights)
        self._imputers = {imputer.field: imputer for imputer in artifact.encoding.imputers}
        self._covariance = None if artifact.covariance is None else artifact.covariance.to_matrix()
        self._terms = defaultdict[str, list[tuple[ModelTerm, slice]]](list)
        for term, columns in zip(artifact.encoding.terms, artifact.encoding.slices, strict=True):
            for name in set(term.fields):
                self._terms[name].append((term, columns))

    def compute_ratios(self, feature: Feature) -> Iterator[OddsRatio]:
        """Each variable that interacts with `feature` is held at its typical value, which the description states."""
        terms = [term for term, _ in self._terms[feature.name]]
        if not (contrasts := self._list_contrasts(feature, terms) if terms else []):
            return
        names = dict.fromkeys(field for term in terms for field in term.fields if field != feature.name)
        partners = [self._variables[name] for name in names]
        typical_values = [self._get_typical_value(partner) for partner in partners]
        encoder = self._make_encoder([feature, *partners], terms)
        after, before = (
            encoder.encode(np.array([[value, *typical_values] for value in values], dtype=float)).to_csr()[:, 1:]
            for values in ([each.after for each in contrasts], [each.before for each in contrasts])
        )
        differences, condition = after - before, _describe_condition(partners, typical_values)
        columns = np.concatenate([np.arange(part.start, part.stop) for _, part in self._terms[feature.name]])
        for index, (class_name, weights) in enumerate(zip(self._artifact.classes[1:], self._weights, strict=True)):
            errors = self._compute_errors(differences, columns + index * len(weights))
            for contrast, log_ratio, error in zip(contrasts, differences @ weights[columns], errors, strict=True):
                # An imported model has every level, whether or not its table of coefficients listed it.
                if log_ratio or self._artifact.training:
                    yield OddsRatio(feature, class_name, contrast.description + condition, float(log_ratio), error)

    def _list_contrasts(self, feature: Feature, terms: list[ModelTerm]) -> list[Contrast]:
        if not isinstance(feature, Number):
            assert isinstance(feature, Category)  # No term reads a date.
            return list_level_contrasts(feature)
        margins = [[margin for margin in term.margins if margin.field == feature.name] for term in terms]
        return list_number_contrasts(
            feature, margins, self._imputers.get(feature.name), self._get_typical_value(feature)
        )

    def _make_encoder(self, features: list[Feature], terms: list[ModelTerm]) -> Encoder:
        own = [self._imputers[feature.name] for feature in features if feature.name in self._imputers]
        return Encoder(
            features, Encoding(terms=terms, imputers=[Imputer(field=each.field, mean=each.mean) for each in own])
        )

    def _compute_errors(self, differences: Floats, columns: Integers) -> list[float | None]:
        if self._covariance is None:
            return [None] * differences.shape[0]
        variances = (differences * (differences @ self._covariance[np.ix_(columns, columns)])).sum(axis=1)
        return list(np.sqrt(np.abs(variances)).tolist())

    def _get_typical_value(self, feature: Feature) -> float:
        if isinstance(feature, Category):
            return feature.levels.index(feature.reference)
        if feature.seen_range == UNBOUNDED:  # Published coefficients hold at 0.
            return feature.from_model_scale(0.0)
        if feature.name in self._artifact.example:
            return float(self._artifact.example[feature.name])
        # A derived number has no example. The edges of its histogram are quantiles.
        histogram = self._artifact.histograms.get(feature.name)
        return float(f"{np.median(histogram.edges if histogram and histogram.edges else feature.seen_range):.3g}")


def _describe_condition(partners: list[Feature], values: list[float]) -> Template:
    description = t""
    for index, (feature, value) in enumerate(zip(partners, values, strict=True)):
        text = feature.levels[int(value)] if isinstance(feature, Category) else format_value(value, 12)
        description += (t" and " if index else t", where ") + t"{feature.label} is {text}"
    return description
