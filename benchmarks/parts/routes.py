"""logitserve alone: other routes, options, models and request sizes, each beside the plain case."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

from benchmarks.load import (
    MEASUREMENT_HEADER,
    RunningServer,
    Workload,
    compute_median,
    format_rate_ratio,
    measure_in_turns,
    measure_load,
    start_logitserve,
)
from benchmarks.synthetic_models import ADDITIVE, LINEAR, MIXED, SEVEN_CLASSES, WIDE, create_store
from benchmarks.workloads import make_array_workload, make_csv_workload, make_row_workload, make_tensor_workload
from benchmarks.workspace import Table

_ROW, _BATCH = "/predict/tumor", "/predict/tumor/batch"
_TURN_COUNT = 5


def run_benchmark() -> Iterator[Table]:
    store, plain = create_store(ADDITIVE, LINEAR, MIXED, SEVEN_CLASSES, WIDE), make_row_workload(_ROW)
    with start_logitserve(plain, "--models", store, env={"LOGITSERVE_DEFAULT_MODEL": "tumor"}) as server:
        yield compare_workloads(server, "One row, 32 connections", _list_row_workloads(plain), 32)
        models = {m.name: make_row_workload(f"/predict/{m.name}", m.make_records) for m in (LINEAR, ADDITIVE)}
        yield compare_workloads(server, "One row of 20 fields, 32 connections", models, 32)
        small = {"JSON": make_array_workload(_BATCH, 30), "CSV": make_csv_workload(_BATCH, 30)}
        yield compare_workloads(server, "30 rows, 1 connection", small, 1)
        table = [["Batches, 1 connection", *MEASUREMENT_HEADER]]
        for title, workload in _iterate_batch_workloads():
            server.send_request(workload)
            table.append([title, *measure_load(server, workload, 1, seconds=2).format_cells()])
        yield table


def compare_workloads(
    server: RunningServer, title: str, workloads: Mapping[str, Workload], connection_count: int
) -> Table:
    contestants = {name: (server, workload) for name, workload in workloads.items()}
    for workload in workloads.values():
        server.send_request(workload)
    measurements = measure_in_turns(contestants, connection_count, _TURN_COUNT)
    first = next(iter(measurements.values()))
    table = [[title, *MEASUREMENT_HEADER, "Rate relative to the first"]]
    for name, turns in measurements.items():
        table.append(
            [name, *compute_median(turns).format_cells(), "" if turns is first else format_rate_ratio(turns, first)]
        )
    return table


def _list_row_workloads(plain: Workload) -> dict[str, Workload]:
    def edit_bodies(old: bytes, new: bytes) -> Workload:
        return replace(plain, bodies=[body.replace(old, new) for body in plain.bodies], status=422)

    return {
        "tumor": plain,
        "`explain`": replace(plain, path=f"{_ROW}?explain=true"),
        "rejected: a value out of bounds": edit_bodies(b'"mitoses":', b'"mitoses":-'),
        "rejected: a misspelt field": edit_bodies(b"mitoses", b"mitosis"),
        "`/v2`": make_tensor_workload(1),
        "`/invocations`": Workload("/invocations", [b'{"dataframe_records":[%b]}' % body for body in plain.bodies]),
        "5 categories, 4 numbers, missing values": make_row_workload("/predict/mixed", MIXED.make_records),
        "7 classes": make_row_workload("/predict/seven", SEVEN_CLASSES.make_records),
        "200 fields": make_row_workload("/predict/wide", WIDE.make_records),
    }


def _iterate_batch_workloads() -> Iterator[tuple[str, Workload]]:
    yield "1,000 JSON rows, `explain`", make_array_workload(f"{_BATCH}?explain=true", 1000)
    yield "1,000 JSON rows, categories", make_array_workload("/predict/mixed/batch", 1000, MIXED.make_records)
    yield "1,000 JSON rows, 7 classes", make_array_workload("/predict/seven/batch", 1000, SEVEN_CLASSES.make_records)
    for row_count in (1000, 10_000, 100_000):
        yield f"{row_count:,} JSON rows", make_array_workload(_BATCH, row_count)
        yield f"{row_count:,} CSV rows", make_csv_workload(_BATCH, row_count)
        yield f"{row_count:,}-row tensor, JSON", make_tensor_workload(row_count)
        yield f"{row_count:,}-row tensor, binary", make_tensor_workload(row_count, is_binary=True)
