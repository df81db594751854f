"""Whether a new version can replace the served one without breaking its callers."""

from logitserve.messages import Message
from logitserve.model.artifact import ModelArtifact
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
    changes += [
        change for name in before if name in after for change in before[name].list_breaking_changes(after[name])
    ]
    if set(served.classes) != set(new.classes):
        changes.append(f"its classes are {format_list(new.classes)}, not {format_list(served.classes)}")
    elif served.positive != new.positive:
        changes.append(f"its positive class is {new.positive}, not {served.positive}")
    # A recalibration ranks rows as its parent does, and its table may be too small to show that it is of use.
    if new.recalibration is None and not beats_baseline(new):
        changes.append(
            f"its held-out log-loss, {new.metrics['log_loss'].value:.3f}, "
            f"is no better than the baseline's ({new.baseline['log_loss']:.3f})"
        )
    return [Message(change) for change in changes]
