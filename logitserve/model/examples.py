"""A typical row, which the API's documentation and the page's form start from."""

from collections.abc import Sequence

import numpy as np

from logitserve.model.artifact import ModelArtifact
from logitserve.model.features import Date, Feature, Floats, JsonValue
from logitserve.model.features.date import SECONDS_PER_DAY

_PLACEHOLDER_DAY = 11_323  # 1 January 2001


def choose_example(features: Sequence[Feature], values: Floats, counts: Floats | None = None) -> dict[str, JsonValue]:
    """What `ModelArtifact.example` stores. `counts` are frequency weights."""
    chosen = {each.name: each.choose_example(column, counts) for each, column in zip(features, values.T, strict=True)}
    return {name: value for name, value in chosen.items() if value is not None}


def complete_example(model: ModelArtifact) -> dict[str, JsonValue]:
    """A valid row. No date is stored, so the dates are placeholders, a typical number of days apart."""
    days: dict[str, float] = {}
    for variable in model.encoding.derived:
        if len(variable.sources) == 2:
            (start, end), histogram = variable.sources, model.histograms.get(variable.name)
            day_count = round(np.median(histogram.edges)) if histogram and histogram.edges else 0
            days.setdefault(start, days.get(end, day_count) - day_count)
            days.setdefault(end, days[start] + day_count)

    def make_placeholder(feature: Feature) -> JsonValue:
        hour = 12 if isinstance(feature, Date) and feature.has_time else 0
        day = _PLACEHOLDER_DAY + days.get(feature.name, 0) + hour / 24
        return feature.encode_json(float(np.clip(day * SECONDS_PER_DAY, *feature.bounds)))

    return {f.name: model.example[f.name] if f.name in model.example else make_placeholder(f) for f in model.features}


def decode_example(model: ModelArtifact) -> Floats:
    """The example as one row of values."""
    example = complete_example(model)
    return np.array([[feature.decode_json(example[feature.name]) for feature in model.features]])
