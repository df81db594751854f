import os

# The tests run in several processes already. This must precede the import of numpy.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
os.environ.setdefault("OMP_NUM_THREADS", "1")

import shutil

import pytest
from hypothesis import HealthCheck, settings
from markupsafe import Markup

from logitserve.reports.plots import canvas
from logitserve.store.versions import get_bundled_directory
from tests.support.commands import CHURN, train
from tests.support.samples import make_awkward_table
from tests.support.servers import serve

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=50,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def isolate_working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("LOGITSERVE_MODELS", raising=False)


@pytest.fixture(scope="session", autouse=True)
def skip_drawing():
    """Drawing a card takes longer than fitting a small model. So plots are blank in this process, by default."""
    render_plot = canvas.render_plot
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(canvas, "render_plot", lambda draw, *size: canvas.Plot(Markup(), *size, canvas.Labels()))
        yield render_plot


@pytest.fixture(scope="module")
def draw_plots(skip_drawing):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(canvas, "render_plot", skip_drawing)
        yield


@pytest.fixture
def directory(tmp_path):
    """A store of the test's own, which starts with the bundled models."""
    return shutil.copytree(get_bundled_directory(), tmp_path / "store")


@pytest.fixture(scope="session")
def store(tmp_path_factory):
    """A store to read only: exam, tumor, churn (categories and missing values) and awkward (three classes)."""
    path = shutil.copytree(get_bundled_directory(), tmp_path_factory.mktemp("shared") / "store")
    train(path, "churn", "--data", CHURN, "--target", "Churned")
    train(path, "awkward", "--target", "y", "--category", "floor", data=make_awkward_table())
    return path


@pytest.fixture(scope="session")
def server(store):
    with serve(models=store) as running:
        yield running


@pytest.fixture
def client(server):
    return server.client
