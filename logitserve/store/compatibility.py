"""Whether a new version can replace the served one without breaking its callers."""

import math
from collections.abc import Iterator

from logitserve.messages import Message
from logitserve.model.artifact import ModelArtifact
from logitserve.model.features import Category, Feature, Number
from logitserve.model.names import format_list


def beats_baseline(model: ModelArtifact) -> bool:
    """False only where held-out metrics show otherwise; an imported model may have none."""
    return not (model.metrics and model.baseline) or model.metrics["log_loss"].value < model.baseline["log_loss"]


def find_breaking_changes(served: ModelArtifact, new: ModelArtifact) -> list[Message]:
    """Each way in which `new` would break the callers of `served`, or be of no use to them."""
    changes = []
    before, after = ({feature.name: feature for feature in model.features} for model in (served, new))
    if added := [name for name in after if name not in before]:
        changes.append(f"it adds required fields: {format_list(added)}")
    if removed := [name for name in before if name not in after]:
        changes.append(f"it removes fields: {format_list(removed)}")
    if not added and not removed and list(before) != list(after):
        changes.append("it changes the order of the fields, which /v2 matrices and files with no header rely on")
    changes += [change for name in before if name in after for change in _compare_features(before[name], after[name])]
    if set(served.classes) != set(new.classes):
        changes.append(f"its classes are {format_list(new.classes)}, not {format_list(served.classes)}")
    elif served.positive != new.positive:
        changes.append(f"its positive class is {new.positive}, not {served.positive}")
    if new.metrics and new.baseline and not beats_baseline(new):
        changes.append(
            f"its held-out log-loss, {new.metrics['log_loss'].value:.3f}, "
            f"is no better than the baseline's ({new.baseline['log_loss']:.3f})"
        )
    return [Message(change) for change in changes]


def _compare_features(old: Feature, new: Feature) -> Iterator[str]:
    if old.nullable and not new.nullable:
        yield f"{old.name} no longer takes null"
    if forgotten := [spelling for spelling in old.missing if spelling not in new.missing]:
        yield f"{old.name} no longer reads {format_list(forgotten)} as missing"
    if old.type != new.type:
        yield f"{old.name} changes from a {old.type} to a {new.type}"
    elif isinstance(old, Category) and isinstance(new, Category):
        if lost := [level for level in old.levels if math.isinf(new.get_index(level))]:
            yield f"{old.name} loses levels: {format_list(lost)}"
        if old.pooled and not new.pooled:
            yield f"{old.name} no longer accepts unknown levels"
    elif isinstance(old, Number) and isinstance(new, Number):
        (old_low, old_high), (low, high) = old.bounds, new.bounds
        if low > old_low or high < old_high or new.whole > old.whole:
            yield f"{old.name} narrows to {new.expectation}"
        if None not in (old.unit, new.unit) and old.unit != new.unit:
            yield f"the unit of {old.name} changes from {old.unit or 'none'} to {new.unit or 'none'}"
