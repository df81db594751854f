"""A SQL query as a table, in SQLite and in a real PostgreSQL server."""

from datetime import UTC, date, datetime
from pathlib import Path

import pandas as pd
import polars as pl
import pytest
import sqlalchemy as sa

import logitserve
from logitserve.tables import table
from tests.support.commands import CHURN, run_cli
from tests.support.postgres import PASSWORD, run_postgres
from tests.support.samples import P_PASS

CUSTOMERS = pd.read_csv(CHURN, nrows=300)
CUSTOMERS[CUSTOMERS.select_dtypes(bool).columns] *= 1  # SQLite has no boolean type.
QUERY = "SELECT * FROM customers"
MARKS = "SELECT 70 AS mark1, 70 AS mark2"


def create_customers(url):
    engine = sa.create_engine(url, poolclass=sa.NullPool)
    CUSTOMERS.to_sql("customers", engine, index=False, if_exists="replace")
    return url


@pytest.fixture(scope="module")
def postgres():
    with run_postgres() as server:
        yield server


@pytest.fixture(params=["sqlite", "postgresql"])
def url(request):
    is_sqlite = request.param == "sqlite"
    return create_customers("sqlite:///data.db" if is_sqlite else request.getfixturevalue("postgres").get_url())


def test_a_query_trains_and_scores_as_its_csv_does(url, monkeypatch):
    monkeypatch.setattr(table, "_MAX_BATCH_ROW_COUNT", 70)
    content, options = CUSTOMERS.to_csv(index=False).encode(), {"target": "Churned", "terms": "linear", "notify": id}
    expected = logitserve.train(content, **options).predict(content)["probability_yes"]
    model = logitserve.train(url, query=QUERY, **options)
    assert model.predict(url, query=QUERY)["probability_yes"].to_list() == pytest.approx(expected.to_list(), abs=1e-9)
    assert model.predict(url, query=f"{QUERY} WHERE '50% :x' = ''").is_empty()


def test_a_query_changes_nothing(url):
    assert run_cli("score", "exam", url, "--query", "DROP TABLE customers").status == 2
    assert "no column for: mark1" in run_cli("score", "exam", url, "--query", QUERY).err


def test_columns_keep_their_types(postgres):
    columns = "70.0::numeric AS mark1, 70::smallint AS mark2, true AS paid, '2024-01-31'::date AS day"
    columns += ", '2024-01-31 09:00+01'::timestamptz AS seen, 12345678901234567891::numeric AS account"
    outcome = run_cli("score", "exam", postgres.get_url(), "--query", f"SELECT {columns}", "-o", "out.parquet")
    assert outcome.status == 0, outcome.err
    scored, seen = pl.read_parquet("out.parquet"), datetime(2024, 1, 31, 8, tzinfo=UTC)
    assert scored.row(0)[:6] == (70, 70, True, date(2024, 1, 31), seen, "12345678901234567891")
    assert scored["probability_pass"][0] == pytest.approx(P_PASS)


def test_the_password_may_come_from_the_environment(postgres, monkeypatch):
    arguments = ["score", "exam", postgres.get_url().replace(PASSWORD, "${DB_PASSWORD}"), "--query", MARKS]
    assert "DB_PASSWORD" in run_cli(*arguments).err
    monkeypatch.setenv("DB_PASSWORD", PASSWORD)
    assert run_cli(*arguments).status == 0


def test_the_password_reaches_no_output_and_no_stored_file(postgres):
    url = create_customers(postgres.get_url())
    options = ["--data", url, "--query", QUERY, "--target", "Churned", "--terms", "linear"]
    outcomes = [
        run_cli("inspect", *options),
        run_cli("train", "m", "--json", *options),
        run_cli("evaluate", "m", url, "--query", QUERY),
        run_cli("score", "exam", url),
        run_cli("score", "exam", url, "--query", "SELECT nothing"),
        run_cli("score", "exam", url.replace(PASSWORD, f"{PASSWORD}!"), "--query", MARKS),
        run_cli("score", "exam", url.replace(PASSWORD, f"a@{PASSWORD}"), "--query", MARKS),
        run_cli("score", "exam", url.replace("postgresql", "unknown"), "--query", MARKS),
    ]
    assert [outcome.status for outcome in outcomes] == [0, 0, 0, 2, 2, 2, 2, 2]
    assert PASSWORD not in str(outcomes)
    stored = [path.read_bytes() for path in Path("models").rglob("*") if path.is_file()]
    assert stored and PASSWORD.encode() not in b"".join(stored)


def test_a_sqlite_file_is_neither_created_nor_replaced():
    assert run_cli("score", "exam", "sqlite:///data.db", "--query", MARKS).status == 2
    assert not Path("data.db").exists()
    outcome = run_cli("score", "exam", create_customers("sqlite:///data.db"), "--query", MARKS, "-o", "data.db")
    assert outcome.status == 2 and "is the input" in outcome.err


def test_a_query_needs_a_database():
    assert "--query needs a database URL" in run_cli("score", "exam", CHURN, "--query", MARKS).err
