import shutil
from datetime import timedelta

import psycopg
import pytest

import logitserve
from logitserve.store.versions import Store
from tests.monitoring.simulation import FIRST_DAY, simulate_applicants
from tests.support.postgres import run_postgres


@pytest.fixture(scope="session")
def trained_directory(tmp_path_factory):
    """A store to read only, with the model `loans`."""
    path = tmp_path_factory.mktemp("loans")
    simulate_applicants(3_000, seed=0).write_csv(table := path / "applicants.csv")
    model = logitserve.train(
        table, target="result", name="loans", terms="linear", keep="region", notify=lambda note: None
    )
    model.save(path)
    return path


@pytest.fixture
def loans_store(trained_directory, tmp_path):
    return Store.from_directory(shutil.copytree(trained_directory, tmp_path / "loans-store"))


@pytest.fixture(scope="session")
def postgres():
    with run_postgres() as server:
        yield server


@pytest.fixture
def simulated_clock(monkeypatch):
    """In this process, the monitor runs ten days after the first day of a simulated log."""
    monkeypatch.setattr("logitserve.monitoring.monitor.get_utc_time", lambda: FIRST_DAY + timedelta(10))


@pytest.fixture
def sqlite_log(tmp_path):
    return str(tmp_path / "log.db")


@pytest.fixture(params=["sqlite", "postgresql"])
def any_log(request, sqlite_log):
    """The location of a prediction log that does not exist yet, in each database."""
    if request.param == "sqlite":
        return sqlite_log
    url = request.getfixturevalue("postgres").get_url()
    with psycopg.connect(url) as connection:  # A new database would copy hundreds of files.
        connection.execute("DROP SCHEMA public CASCADE; CREATE SCHEMA public")
    return url
