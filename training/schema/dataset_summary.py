"""How each column of a training table was read."""

from logitserve.messages import Message, join_messages
from logitserve.model.features import Feature, Number
from logitserve.model.names import format_list, format_table
from logitserve.training.data.dataset import Dataset


def describe_dataset(dataset: Dataset) -> Message:
    """How each column was read, and what was left out."""
    classes = [f"{name} ({count:,})" for name, count in zip(dataset.classes, dataset.class_counts, strict=True)]
    positive = f" The positive class is {dataset.classes[1]}." if len(classes) == 2 else ""
    return join_messages(
        "\n",
        [
            f"Read {dataset.row_count:,} rows. The target is {dataset.target}: {format_list(classes)}.{positive}",
            format_table((feature.name, describe_feature(feature)) for feature in dataset.features),
            *dataset.notes,
        ],
    )


def describe_feature(feature: Feature) -> str:
    if isinstance(feature, Number):
        low, high = feature.training_range
        text = f"number, {low:.6g} to {high:.6g} {feature.unit or ''}".rstrip()
    else:
        text = "boolean" if feature.type == "boolean" else f"category: {format_list(feature.levels, 8)}"
        text += "; accepts any other level" if feature.pooled else ""
    return f"{text}; may be missing" if feature.nullable else text
