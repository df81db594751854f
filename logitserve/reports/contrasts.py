"""The pairs of a variable's values that a reader would compare, each with its description."""

import math
from collections.abc import Sequence
from itertools import zip_longest
from string.templatelib import Template
from typing import NamedTuple

import numpy as np

from logitserve.model.encoding import Imputer
from logitserve.model.features import Category, Number
from logitserve.model.terms import Linear, Margin, MissingIndicator, Steps, list_level_names
from logitserve.reports.formatting import format_level, format_value


class Contrast(NamedTuple):
    description: Template
    before: float
    after: float


def list_level_contrasts(feature: Category) -> list[Contrast]:
    reference = feature.levels.index(feature.reference)
    return [
        Contrast(t"{format_level(level)}, against {feature.reference}", reference, np.nan if level is None else index)
        for index, level in enumerate(list_level_names(feature))
        if index != reference
    ]


def list_number_contrasts(
    feature: Number, margins_by_term: Sequence[Sequence[Margin]], imputer: Imputer | None, typical_value: float
) -> list[Contrast]:
    """`margins_by_term` has the margins of `feature` in each of its terms. A curve has no contrast of its own."""
    margins = [margin for own in margins_by_term for margin in own]
    varying = [margin for margin in margins if margin.domain]
    lines = [margin for margin in varying if isinstance(margin, Linear)]
    steps = [margin for margin in varying if isinstance(margin, Steps)]
    contrasts, reference, reference_text = [], typical_value, format_value(typical_value, 12)
    if lines and len(lines) == len(varying) and max(map(len, margins_by_term)) == 1:
        contrasts.append(_make_slope_contrast(feature, lines))
    elif len(steps) == len(varying) and (cuts := sorted({cut for margin in steps for cut in margin.cuts})):
        reference, reference_text = math.nextafter(cuts[0], -math.inf), format_step(None, cuts[0])
        for low, high in zip_longest(cuts, cuts[1:]):
            inside = math.nextafter(low, math.inf)  # The cut itself may be a special code.
            contrasts.append(Contrast(t"{format_step(low, high)}, against {reference_text}", reference, inside))
    for code in feature.special:
        contrasts.append(Contrast(t"code {format_value(code, 12)}, against {reference_text}", reference, code))
    if imputer and any(isinstance(margin, MissingIndicator) for margin in margins):
        if any(imputer.weights[1:]):
            contrasts.append(
                Contrast(t"if missing, against its estimate", feature.from_model_scale(imputer.mean), np.nan)
            )
        else:
            contrasts.append(Contrast(t"if missing, against {reference_text}", reference, np.nan))
    return contrasts


def format_step(low: float | None, high: float | None) -> str:
    """Describe the values from the cut `low` to below the cut `high`. None is an open end."""
    start, stop = (None if cut is None else format_value(cut, 12) for cut in (low, high))
    if start and stop:
        return f"{start} to under {stop}"
    return f"{start} or more" if start else f"under {stop}" if stop else "any value"


def _make_slope_contrast(feature: Number, lines: Sequence[Linear]) -> Contrast:
    """The step lies within the range in which no line is clipped, and the description states any such limit."""
    seen = feature.apply_transform(np.clip(feature.training_range, *feature.bounds)).tolist()
    lows, highs = zip(seen, *(line.domain for line in lines), strict=True)
    low, high = max(lows), min(highs)
    step, description = _choose_step(feature, lines[0].scale, high - low if high > low else math.inf)
    for words, end, seen_end in ((t" from ", low, seen[0]), (t" up to ", high, seen[1])):
        if not math.isclose(end, seen_end):
            description += words + t"{format_value(feature.from_model_scale(end))}"
    start = min(max(low, lines[0].centre), high - step)
    return Contrast(description, feature.from_model_scale(start), feature.from_model_scale(start + step))


def _choose_step(feature: Number, scale: float, span: float) -> tuple[float, Template]:
    """Return a step on the model's scale of about its standard deviation, since one more dollar changes nothing."""
    if feature.transform:
        percent = next((each for each in (100, 10, 1) if math.log1p(each / 100) <= span), 0.1)
        change = t"per doubling" if percent == 100 else t"per {percent}% more"
        return math.log1p(percent / 100), change + (t" of 1 + the value" if feature.transform == "log1p" else t"")
    is_indicator = feature.training_range in ((0, 1), (1, 2)) and scale > 0.1
    step = 10.0 ** math.floor(math.log10(min(1 if is_indicator else 2 * scale, span)))
    return step, t"per {format_value(step)} {feature.unit} more" if feature.unit else t"per {format_value(step)} more"
