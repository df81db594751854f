"""What points and four reasons cost a request of one row, beside the same model without them."""

from collections.abc import Iterator
from dataclasses import replace
from statistics import median

from benchmarks.load import MEASUREMENT_HEADER, compute_median, measure_in_turns, start_logitserve
from benchmarks.synthetic_models import ADDITIVE, LINEAR, MIXED, create_store
from benchmarks.workloads import make_row_workload
from benchmarks.workspace import Table

_MODELS = {"20 numbers, linear": LINEAR, "20 numbers, curves and interactions": ADDITIVE, "missing values": MIXED}
_TURN_COUNT = 5


def run_benchmark() -> Iterator[Table]:
    scored = {
        title: replace(model, name=f"{model.name}-points", points="600:50:20") for title, model in _MODELS.items()
    }
    store = create_store(*_MODELS.values(), *scored.values())
    with start_logitserve(make_row_workload("/predict/tumor"), "--models", store) as server:
        for connection_count in (1, 32):
            table = [[f"One row, {connection_count} connections", *MEASUREMENT_HEADER, "Plain CPU time over this"]]
            for title, model in _MODELS.items():
                paths = {"plain": model.name, "points and 4 reasons": f"{scored[title].name}?reasons=4"}
                contestants = {
                    name: (server, make_row_workload(f"/predict/{path}", model.make_records))
                    for name, path in paths.items()
                }
                measurements = measure_in_turns(contestants, connection_count, _TURN_COUNT)
                for name, turns in measurements.items():
                    pairs = zip(measurements["plain"], turns, strict=True)
                    ratio = median(plain.cpu_time / own.cpu_time for plain, own in pairs)
                    table.append([f"{title}: {name}", *compute_median(turns).format_cells(), f"{ratio:.2f}"])
            yield table
