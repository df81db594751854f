"""How each column of a training table was read."""

from logitserve.messages import Message, join_messages
from logitserve.model.features import Feature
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
    text = feature.summarize()
    return f"{text}; may be missing" if feature.nullable else text
