"""What the benchmarks keep between runs, in `benchmarks/.work`: environments, models and tables."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import polars as pl

from logitserve.model.coefficients import compute_coefficients
from logitserve.model.features import Floats
from logitserve.store.versions import Store, get_bundled_directory
from logitserve.training.tumor import RECIPE

HERE = Path(__file__).parent
PEERS, WORK = HERE / "peers", HERE / ".work"
UV = HERE.parent / "scripts/uv"
LOGITSERVE = Path(sys.executable).with_name("logitserve")
FIELDS = [feature.name for feature in RECIPE.features]

Table = list[list[str]]  # a header, then rows


def get_work_path(name: str) -> Path:
    WORK.mkdir(exist_ok=True)
    return WORK / name


def get_tumor_weights() -> list[float]:
    return [
        term.estimate
        for term in compute_coefficients(Store.from_directory(get_bundled_directory()).load("tumor").model)
    ]


def compute_malignancy(rows: Floats) -> Floats:
    """The expected probabilities, against which every server is checked."""
    intercept, *slopes = get_tumor_weights()
    return 1 / (1 + np.exp(-intercept - rows @ slopes))


def make_tumor_rows(count: int, seed: int = 0) -> Floats:
    """Scores from 1 to 10, mostly low, so that both classes are common."""
    return np.minimum(np.random.default_rng(seed).geometric(0.28, (count, len(FIELDS))), 10).astype(float)


def write_tumor_file(count: int) -> Path:
    path = get_work_path(f"tumor-{count}.csv")
    if not path.exists():
        pl.DataFrame(make_tumor_rows(count).astype(np.int8), FIELDS).with_row_index("id").write_csv(path)
    return path


def install_peer(peer: str, python: str = sys.executable) -> Path:
    """A peer's own environment, with the tumor model saved by its own scikit-learn as `model.joblib`."""
    directory, requirements = get_work_path(peer), PEERS / f"{peer}.txt"
    stamp = directory / "installed"
    if not stamp.exists() or stamp.read_text() != requirements.read_text():
        print(f"Installing {peer}...", file=sys.stderr)
        subprocess.run([UV, "venv", "--quiet", "--clear", "--python", python, directory], check=True)
        # The project's overrides of versions do not apply to a peer.
        options = ["--quiet", "--no-config", "--compile-bytecode", "--python", directory]
        subprocess.run([UV, "pip", "install", *options, "-r", requirements], check=True)
        stamp.write_text(requirements.read_text())
    save = [directory / "bin/python", PEERS / "save_model.py", json.dumps(get_tumor_weights())]
    subprocess.run(save, check=True, cwd=directory)
    return directory
