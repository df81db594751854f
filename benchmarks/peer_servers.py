"""How each of the other model servers is installed and started."""

import json
import subprocess
import sys
from collections.abc import Mapping
from contextlib import AbstractContextManager
from functools import cache
from pathlib import Path

from benchmarks.load import RunningServer, Workload, find_free_port, start_server
from benchmarks.synthetic_models import SyntheticModel
from benchmarks.workloads import make_row_workload, make_tensor_workload
from benchmarks.workspace import FIELDS, PEERS, get_work_path, install_peer

type Starter = AbstractContextManager[RunningServer]

MLSERVER_PYTHON = "3.11"  # MLServer 1.7.1 supports no later version than 3.12.
TUMOR = {"MODEL": "model.joblib", "FIELDS": ",".join(FIELDS), "THRESHOLD": "0.18"}

_install_once = cache(install_peer)


def start_plain() -> Starter:
    directory = _install_once("plain")
    command = [directory / "bin/uvicorn", "--app-dir", PEERS, "--port", "{port}", "--no-access-log", "plain:app"]
    return start_server(command, directory, make_row_workload("/predict"), TUMOR)


def start_empty_app() -> Starter:
    """On logitserve's own uvicorn, parser and event loop."""
    command = [sys.executable, "-m", "uvicorn", "--app-dir", PEERS, "--port", "{port}", "--no-access-log"]
    command += ["--no-proxy-headers", "--no-server-header", "ceiling:app"]
    return start_server(command, get_work_path(""), make_row_workload("/"))


def start_mosec(
    *, batch_size: int = 1, is_lean: bool = False, model: Mapping[str, str] = TUMOR, probe: Workload | None = None
) -> Starter:
    directory = _install_once("mosec")
    command = [directory / "bin/python", PEERS / "mosec_server.py", "--address", "127.0.0.1", "--port", "{port}"]
    env = {**model, "BATCH_SIZE": str(batch_size), "LEAN": str(int(is_lean))}
    return start_server([*command, "--log-level", "warning"], directory, probe or make_row_workload("/inference"), env)


def start_mlserver(name: str = "tumor", uri: str | Path = "../model.joblib", probe: Workload | None = None) -> Starter:
    directory = _install_once("mlserver", MLSERVER_PYTHON)
    repository = directory / "repository"
    repository.mkdir(exist_ok=True)
    model = {"name": name, "implementation": "mlserver_sklearn.SKLearnModel"}
    _write_json(repository / "model-settings.json", model | {"parameters": {"uri": str(uri)}})
    # On one core, its pool of worker processes only slows it down.
    settings = {"host": "127.0.0.1", "debug": False, "parallel_workers": 0}
    _write_json(
        repository / "settings.json", settings | {"grpc_port": find_free_port(), "metrics_port": find_free_port()}
    )
    command = [directory / "bin/mlserver", "start", repository]
    return start_server(command, directory, probe or make_tensor_workload(1), {"MLSERVER_HTTP_PORT": "{port}"})


def fit_peer_model(model: SyntheticModel) -> dict[str, str]:
    """The nearest scikit-learn model, fitted on the same table. The result is for `start_mosec`."""
    table, data, output = model.make_table(), get_work_path("table.csv"), get_work_path(f"{model.name}.joblib")
    table.write_csv(data, include_header=False)
    subprocess.run(
        [_install_once("mosec") / "bin/python", PEERS / "fit_model.py", data, model.terms, output], check=True
    )
    return {"MODEL": str(output), "FIELDS": ",".join(table.columns[:-1]), "THRESHOLD": "0.5"}


def _write_json(path: Path, value: object) -> None:
    path.write_text(json.dumps(value))
