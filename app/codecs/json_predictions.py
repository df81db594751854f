"""JSON rows in, serialized predictions out, a few rows at a time."""

from collections.abc import Sequence
from typing import Any

from logitserve.app.codecs.json_decoder import Row
from logitserve.app.inference import Inference, InferenceOptions, infer
from logitserve.app.registry.loaded_model import LoadedModel

LINE_END = b"\n"  # Serialized JSON holds none, so it can separate rows.


def predict_single_rows(loaded: LoadedModel, rows: list[Row], options: InferenceOptions) -> tuple[Inference, list[Any]]:
    """For the micro-batcher. A result is a serialized JSON object, or else a list of `RowProblem`."""
    inference, rejected_indices = infer_rows(loaded, rows, options)
    results: list[Any] = serialize_objects(inference, explain=options.explain)
    if rejected_indices:
        rejected = [rows[index] for index in rejected_indices]
        for index, problems in zip(rejected_indices, loaded.inspector.find_problems(rejected), strict=True):
            results.insert(index, problems)
    return inference, results


def serialize_objects(inference: Inference, *, explain: bool) -> list[bytes]:
    """A JSON object for each valid row, with the model's name and version."""
    serializer = inference.loaded.serializer
    end = b",%b}" % serializer.serialize_provenance(inference.threshold)
    text = serializer.serialize_rows(inference.predictions, inference.ids, explain=explain, separator=end + b"\n{")
    return (b"{%b%b" % (text, end)).split(LINE_END) if text else []


def infer_rows(loaded: LoadedModel, rows: Sequence[Row], options: InferenceOptions) -> tuple[Inference, list[int]]:
    values, ids = loaded.decoder.build_values(rows)
    return infer(loaded, values, options, ids, lambda row_index, index: rows[row_index][index])
