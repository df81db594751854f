"""The warnings that a model can give about a valid value."""

from typing import Literal

from typing_extensions import TypedDict

from logitserve.model.artifact import ModelArtifact
from logitserve.model.features import Category, Number


class PredictionWarning(TypedDict):
    """A reason to trust a prediction less."""

    field: str
    type: Literal["imputed", "out_of_range", "unseen_level"]
    msg: str


def compute_supported_ranges(model: ModelArtifact) -> list[tuple[float, float]]:
    """For each feature, the valid values that get no warning: training saw them, and some term does not clip them."""
    domains: dict[str, tuple[float, float]] = {}
    for margin in (margin for term in model.encoding.terms for margin in term.margins):
        if margin.domain is not None:
            low, high = domains.get(margin.field, margin.domain)
            domains[margin.field] = min(low, margin.domain[0]), max(high, margin.domain[1])
    ranges: list[tuple[float, float]] = []
    for feature in model.features:
        if isinstance(feature, Category):
            ranges.append((0, len(feature.levels) - 1))
        else:
            low, high = domains.get(feature.name, feature.training_range)
            lows, highs = zip((low, high), feature.training_range, feature.bounds, strict=True)
            ranges.append((max(lows), min(highs)))
    return ranges


def list_warnings(model: ModelArtifact, ranges: list[tuple[float, float]]) -> list[PredictionWarning]:
    """For each feature, the warning for a value outside its supported range and then the one for a missing value.

    Each message starts with the name of its field.
    """
    constants = {imputer.field: imputer.mean for imputer in model.encoding.imputers if not any(imputer.weights[1:])}
    warnings: list[PredictionWarning] = []
    for feature, supported in zip(model.features, ranges, strict=True):
        name = feature.name
        if isinstance(feature, Category):
            cause = "that the model does not list" if model.imported else "that was rare or absent in training"
            effect = "like any other such level" if model.imported else "like the rare levels"
            warnings.append(
                {
                    "field": name,
                    "type": "unseen_level",
                    "msg": f"{name} has a level {cause}, so it was scored {effect}.",
                }
            )
            remedy = (
                "scored as its source scores it" if model.imported else "scored like the training rows that lack it"
            )
        else:
            warnings.append({"field": name, "type": "out_of_range", "msg": _describe_range(feature, supported)})
            remedy = f"taken as {constants[name]:.6g}" if name in constants else "estimated from the other fields"
        warnings.append({"field": name, "type": "imputed", "msg": f"{name} is missing, so it was {remedy}."})
    return warnings


def _describe_range(feature: Number, supported: tuple[float, float]) -> str:
    source = "seen in training" if supported == feature.training_range else "over which its effect was fitted"
    return f"{feature.name} is outside the range {source} ({supported[0]:.10g} to {supported[1]:.10g})."
