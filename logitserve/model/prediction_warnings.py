"""The warnings that a model can give about a valid value."""

from typing import Literal

import numpy as np
from typing_extensions import TypedDict

from logitserve.model.artifact import ModelArtifact
from logitserve.model.derived import DaysBetween
from logitserve.model.features import Booleans, Category, Feature, Floats
from logitserve.model.terms import Steps
from logitserve.model.validation import Validator, is_all

type Ranges = dict[str, tuple[float, float]]


class PredictionWarning(TypedDict):
    """A reason to trust a prediction less."""

    field: str
    type: Literal["imputed", "out_of_range", "unseen_level"]
    msg: str


class RangeChecker:
    """Finds the values that are missing, or outside `ranges`. The days between two dates count against the second."""

    def __init__(self, model: ModelArtifact, validator: Validator) -> None:
        self.ranges = compute_supported_ranges(model)
        self._validator = validator
        own_ranges = [self.ranges[feature.name] for feature in model.features]
        self._low, self._high = np.array([own_ranges], dtype=float).transpose(2, 0, 1).copy()
        indices = {feature.name: index for index, feature in enumerate(model.features)}
        self._spans = [
            (span, indices[span.start], indices[span.end], self.ranges[span.name])
            for span in model.encoding.derived
            if isinstance(span, DaysBetween)
        ]

    def compute_mask(self, values: Floats) -> Booleans | None:
        """Rows × features. None if every value is supported."""
        is_supported = (values >= self._low) & (values <= self._high)
        self._validator.mark_codes(values, is_supported)
        for span, start, end, (low, high) in self._spans:
            with np.errstate(invalid="ignore"):  # Both dates may be invalid, which is infinity.
                days = span.compute(values[:, start], values[:, end])
            is_supported[(days < low) | (days > high), end] = False
        return None if is_all(is_supported) else ~is_supported


def compute_supported_ranges(model: ModelArtifact) -> Ranges:
    """By variable, the valid values that get no warning: training saw them, and some term does not clip them."""
    domains: Ranges = {}
    for margin in (margin for term in model.encoding.terms for margin in term.margins):
        if margin.domain is not None:
            low, high = domains.get(margin.field, margin.domain)
            domains[margin.field] = min(low, margin.domain[0]), max(high, margin.domain[1])
    return {name: _intersect_ranges(variable, domains.get(name)) for name, variable in model.variables.items()}


def _intersect_ranges(variable: Feature, domain: tuple[float, float] | None) -> tuple[float, float]:
    low, high = max(variable.seen_range[0], variable.bounds[0]), min(variable.seen_range[1], variable.bounds[1])
    if domain is None:
        return low, high
    # A domain that ends at the training range differs from it by the rounding of a transform.
    ends = np.array([variable.from_model_scale(end) for end in domain])
    ends = np.where(np.isclose(ends, (low, high), rtol=1e-12, atol=0), (low, high), ends)
    return max(low, float(ends[0])), min(high, float(ends[1]))


def list_warnings(model: ModelArtifact, ranges: Ranges) -> list[PredictionWarning]:
    """For each feature, the warning for a value outside its supported range and then the one for a missing value.

    Each message starts with the name of its field.
    """
    remedies = _describe_imputers(model)
    default = "scored as its source scores it" if model.imported else "scored like the training rows that lack it"
    warnings: list[PredictionWarning] = []
    for feature in model.features:
        name, remedy = feature.name, remedies.get(feature.name, default)
        if isinstance(feature, Category):
            warnings.append({"field": name, "type": "unseen_level", "msg": _describe_unseen_level(model, feature)})
        else:
            warnings.append({"field": name, "type": "out_of_range", "msg": _describe_range(model, feature, ranges)})
        warnings.append({"field": name, "type": "imputed", "msg": f"{name} is missing, so it was {remedy}."})
    return warnings


def _describe_imputers(model: ModelArtifact) -> dict[str, str]:
    """By field. In a scorecard, the row of a missing value replaces the step of the imputer's mean."""
    variables, terms = model.variables, model.encoding.terms
    has_indicator = {term.fields[0] for term in terms if term.type == "missing"}
    has_own_row = {term.field for term in terms if isinstance(term, Steps)} & has_indicator
    remedies = {}
    for imputer in model.encoding.imputers:
        if any(imputer.weights[1:]):
            remedies[imputer.field] = "estimated from the other fields"
        elif imputer.field not in has_own_row:
            remedies[imputer.field] = f"taken as {variables[imputer.field].from_model_scale(imputer.mean):.6g}"
    return remedies


def _describe_unseen_level(model: ModelArtifact, feature: Category) -> str:
    if model.imported:
        return f"{feature.name} has a level that the model does not list, so it was scored like any other such level."
    effect = "as a missing value" if feature.unseen_as_missing else "like the rare levels"
    return f"{feature.name} has a level that was rare or absent in training, so it was scored {effect}."


def _describe_range(model: ModelArtifact, feature: Feature, ranges: Ranges) -> str:
    def format_range(name: str) -> str:
        return f"{ranges[name][0]:.10g} to {ranges[name][1]:.10g}"

    if spans := [each for each in model.encoding.derived if each.sources[1:] == (feature.name,)]:
        expected = ", and ".join(f"{format_range(span.name)} days after {span.sources[0]}" for span in spans)
        return f"{feature.name} is outside the range over which its effect was fitted ({expected})."
    source = "seen in training" if ranges[feature.name] == feature.seen_range else "over which its effect was fitted"
    return f"{feature.name} is outside the range {source} ({format_range(feature.name)})."
