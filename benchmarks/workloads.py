"""Varied requests. For the tumor model, body i of each workload holds `make_tumor_rows(row_count, seed=i)`."""

import json
from collections.abc import Callable, Sequence
from typing import Any

from benchmarks.load import Workload
from benchmarks.workspace import FIELDS, make_tumor_rows

type RowSource = Callable[[int, int], list[dict[str, Any]]]  # from a row count and a seed


def make_tumor_records(row_count: int, seed: int) -> list[dict[str, Any]]:
    return [dict(zip(FIELDS, row, strict=True)) for row in make_tumor_rows(row_count, seed).astype(int).tolist()]


def serialize_json(value: object) -> bytes:
    return json.dumps(value, separators=(",", ":")).encode()


def make_row_workload(path: str, source: RowSource = make_tumor_records) -> Workload:
    return Workload(path, [serialize_json(source(1, seed)[0]) for seed in _list_seeds(1)])


def make_array_workload(path: str, row_count: int, source: RowSource = make_tumor_records) -> Workload:
    return Workload(path, [serialize_json(source(row_count, seed)) for seed in _list_seeds(row_count)])


def make_csv_workload(path: str, row_count: int) -> Workload:
    lines = [FIELDS, *make_tumor_rows(row_count).astype(int).astype(str)]
    return Workload(path, ["".join(",".join(line) + "\n" for line in lines).encode()], {"Content-Type": "text/csv"})


def make_tensor_workload(row_count: int, *, is_binary: bool = False) -> Workload:
    path, matrices = "/v2/models/tumor/infer", [make_tumor_rows(row_count, seed) for seed in _list_seeds(row_count)]
    tensor = {"name": "rows", "shape": [row_count, len(FIELDS)], "datatype": "FP64"}
    output = {"name": "predict_proba"}
    if not is_binary:
        requests = [{"inputs": [tensor | {"data": m.ravel().tolist()}], "outputs": [output]} for m in matrices]
        return Workload(path, list(map(serialize_json, requests)))
    inputs = [tensor | {"parameters": {"binary_data_size": matrices[0].nbytes}}]
    head = serialize_json({"inputs": inputs, "outputs": [output | {"parameters": {"binary_data": True}}]})
    return Workload(path, [head + m.tobytes() for m in matrices], {"Inference-Header-Content-Length": str(len(head))})


def _list_seeds(row_count: int) -> Sequence[int]:
    return range(max(1, min(500, 10_000 // row_count)))
