"""The time from starting a server to its first prediction, and its memory then."""

from collections import defaultdict
from collections.abc import Iterator
from statistics import median

from benchmarks.load import start_logitserve
from benchmarks.peer_servers import start_mlserver, start_mosec, start_plain
from benchmarks.workloads import make_row_workload
from benchmarks.workspace import Table

_RUN_COUNT = 5
_STARTERS = {
    "logitserve": lambda: start_logitserve(make_row_workload("/predict/tumor")),
    "plain": start_plain,
    "MLServer": start_mlserver,
    "mosec": start_mosec,
}


def run_benchmark() -> Iterator[Table]:
    runs = defaultdict(list)
    for _ in range(_RUN_COUNT):
        for name, start in _STARTERS.items():
            with start() as server:
                runs[name].append((server.startup_seconds, server.get_cpu_seconds(), server.get_resident_megabytes()))
    table = [["Server", "Seconds to the first prediction", "CPU seconds", "Resident MB"]]
    for name, measurements in runs.items():
        seconds, cpu_seconds, megabytes = map(median, zip(*measurements, strict=True))
        table.append([name, f"{seconds:.2f}", f"{cpu_seconds:.2f}", f"{megabytes:.0f}"])
    yield table
