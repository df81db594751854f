"""logitserve beside other model servers, on the same model and the same requests."""

from collections.abc import Iterator, Mapping
from contextlib import ExitStack
from typing import Any

import httpx
import numpy as np

from benchmarks.load import (
    MEASUREMENT_HEADER,
    Contestant,
    RunningServer,
    compute_median,
    format_rate_ratio,
    measure_in_turns,
    start_logitserve,
)
from benchmarks.peer_servers import fit_peer_model, start_empty_app, start_mlserver, start_mosec, start_plain
from benchmarks.synthetic_models import ADDITIVE, WIDE, SyntheticModel, create_store
from benchmarks.workloads import make_array_workload, make_row_workload, make_tensor_workload
from benchmarks.workspace import Table, compute_malignancy, make_tumor_rows

_OURS, _CEILING = "logitserve", "empty ASGI app"
_HEADER = ["Work", "Server", *MEASUREMENT_HEADER, "logitserve is"]
_TUMOR_TURNS, _OTHER_TURNS = 5, 3


def run_benchmark() -> Iterator[Table]:
    with start_logitserve(make_row_workload("/predict/tumor"), "--models", create_store(ADDITIVE, WIDE)) as ours:
        yield [_HEADER, *_compare_on_tumor(ours)]
        yield [_HEADER, *_compare_on_model(ours, ADDITIVE, "additive"), *_compare_on_model(ours, WIDE, "200 fields")]


def _compare_on_tumor(ours: RunningServer) -> Iterator[list[str]]:
    with ExitStack() as stack:
        starters = [start_plain(), start_mlserver(), start_empty_app()]
        starters += [start_mosec(), start_mosec(batch_size=32), start_mosec(is_lean=True)]
        plain, mlserver, empty, mosec, batched, lean = map(stack.enter_context, starters)
        one_row = {
            _OURS: (ours, make_row_workload("/predict/tumor")),
            "plain": (plain, make_row_workload("/predict")),
            "MLServer": (mlserver, make_tensor_workload(1)),
            "mosec": (mosec, make_row_workload("/inference")),
            "mosec, batched": (batched, make_row_workload("/inference")),
            _CEILING: (empty, make_row_workload("/")),
        }
        arrays = {
            _OURS: (ours, make_array_workload("/predict/tumor/batch", 1000)),
            "plain": (plain, make_array_workload("/batch", 1000)),
            "mosec": (mosec, make_array_workload("/inference", 1000)),
            "mosec, lean": (lean, make_array_workload("/inference", 1000)),
        }
        tensors = {_OURS: (ours, make_tensor_workload(1000)), "MLServer": (mlserver, make_tensor_workload(1000))}
        binary_tensors = tensors | {_OURS: (ours, make_tensor_workload(1000, is_binary=True))}
        for title, row_count, connection_count, contestants in (
            ("one row, 1 connection", 1, 1, one_row),
            ("one row, 32 connections", 1, 32, one_row),
            ("1,000 JSON rows", 1000, 4, arrays),
            ("1,000-row tensor, JSON", 1000, 4, tensors),
            ("1,000-row tensor, binary (MLServer: JSON)", 1000, 4, binary_tensors),
        ):
            _check_responses(contestants, row_count)
            yield from _compare_servers(title, contestants, connection_count, _TUMOR_TURNS)


def _compare_on_model(ours: RunningServer, model: SyntheticModel, title: str) -> Iterator[list[str]]:
    fitted, records, path = fit_peer_model(model), model.make_records, f"/predict/{model.name}"
    our_row, peer_row = make_row_workload(path, records), make_row_workload("/inference", records)
    with (
        start_mosec(model=fitted, probe=peer_row) as mosec,
        start_mosec(batch_size=32, model=fitted, probe=peer_row) as batched,
    ):
        arrays = {
            _OURS: (ours, make_array_workload(f"{path}/batch", 1000, records)),
            "mosec": (mosec, make_array_workload("/inference", 1000, records)),
        }
        for work, connection_count, contestants in (
            ("one row, 1 connection", 1, {_OURS: (ours, our_row), "mosec": (mosec, peer_row)}),
            ("one row, 32 connections", 32, {_OURS: (ours, our_row), "mosec, batched": (batched, peer_row)}),
            ("1,000 JSON rows", 4, arrays),
        ):
            yield from _compare_servers(f"{title}: {work}", contestants, connection_count, _OTHER_TURNS)


def _compare_servers(
    title: str, contestants: Mapping[str, Contestant], connection_count: int, turn_count: int
) -> Iterator[list[str]]:
    measurements = measure_in_turns(contestants, connection_count, turn_count)
    ours = measurements.pop(_OURS)
    yield [title, _OURS, *compute_median(ours).format_cells(), ""]
    for name, theirs in measurements.items():
        yield ["", name, *compute_median(theirs).format_cells(), format_rate_ratio(ours, theirs)]


def _check_responses(contestants: Mapping[str, Contestant], row_count: int) -> None:
    for name in contestants.keys() - {_CEILING}:
        server, workload = contestants[name]
        for seed in range(5):
            expected = compute_malignancy(make_tumor_rows(row_count, seed))
            np.testing.assert_allclose(
                _read_malignancy(server.send_request(workload, seed)), expected, 1e-9, err_msg=name
            )


def _read_malignancy(response: httpx.Response) -> Any:
    if json_length := response.headers.get("Inference-Header-Content-Length"):
        return np.frombuffer(response.content[int(json_length) :])[1::2]
    content = response.json()
    if "outputs" in content:
        return content["outputs"][0]["data"][1::2]
    results = content if isinstance(content, list) else content.get("results", [content])
    return [result.get("probability") or result["probabilities"]["malignant"] for result in results]
