import json
import shutil
import sqlite3
import subprocess
from contextlib import closing
from importlib.util import find_spec

import duckdb
import numpy as np
import psycopg
import pytest
import sqlglot
from sqlglot import exp

from logitserve.exceptions import InputError
from logitserve.interop.options import ExportOptions
from logitserve.interop.sql.export import export_sql
from logitserve.model.decisions import PointScale
from logitserve.model.derived import Hour, Month, Weekday
from logitserve.model.encoding import Encoding, Imputer
from logitserve.model.features import Category, Date, Number
from logitserve.model.predictor import Predictor
from logitserve.model.terms import Levels, Linear
from logitserve.model.validation import Validator
from logitserve.store.versions import Store, get_bundled_directory
from tests.model.random_models import LEVELS, make_model, make_values
from tests.support.postgres import run_postgres

NAMES = ["order", 'a"b', "größe", "x; --", "it's"]
COLUMN_TYPES = {"number": "DOUBLE PRECISION", "category": "TEXT", "boolean": "BOOLEAN", "date": "TEXT"}
SPARK_TYPES = {"TEXT": "STRING", "DOUBLE PRECISION": "DOUBLE", "TIMESTAMP": "TIMESTAMP_NTZ", "TIMESTAMPTZ": "TIMESTAMP"}


@pytest.fixture(scope="module", params=["duckdb", "sqlite", "postgres", *(["spark"] if find_spec("pyspark") else [])])
def run_query(request):
    """Scores `rows` in a real database, and gives each result as a dict. `scripts/try-spark` adds Spark."""

    def run(model, rows, *, types=None, **options):
        types = types or ["TEXT" if f.unseen_index else COLUMN_TYPES[f.type] for f in model.features]
        if request.param == "spark":
            return run_on_spark(model, rows, types, options)
        names = ['"{}"'.format(feature.name.replace('"', '""')) for feature in model.features]
        columns = ", ".join(f"{name} {type_name}" for name, type_name in zip(names, types, strict=True))
        cursor = connection.cursor()
        cursor.execute('DROP TABLE IF EXISTS "my table"')
        cursor.execute(f'CREATE TABLE "my table" (id INTEGER, {columns})')
        placeholders = ", ".join(["%s" if request.param == "postgres" else "?"] * (1 + len(names)))
        cursor.executemany(f'INSERT INTO "my table" VALUES ({placeholders})', [[i, *r] for i, r in enumerate(rows)])
        cursor.execute(export_sql(model, "v", ExportOptions(dialect=request.param, table="my table", **options)))
        header = [column[0] for column in cursor.description]
        return [dict(zip(header, row, strict=True)) for row in sorted(cursor.fetchall(), key=lambda row: row[0])]

    run.dialect = request.param
    if request.param == "spark":
        yield run
    elif request.param == "postgres":
        with run_postgres() as server, psycopg.connect(server.create_database(), autocommit=True) as connection:
            yield run
    else:
        with closing(duckdb.connect() if request.param == "duckdb" else sqlite3.connect(":memory:")) as connection:
            yield run


def run_on_spark(model, rows, types, options):
    from pyspark.sql import SparkSession, functions

    spark = SparkSession.builder.master("local[1]").config("spark.ui.enabled", "false").getOrCreate()
    spark.conf.set("spark.sql.session.timeZone", "America/New_York")
    texts = [[None if cell is None else str(cell) for cell in (index, *row)] for index, row in enumerate(rows)]
    frame = spark.createDataFrame(texts, ", ".join(f"c{index} STRING" for index in range(1 + len(types))))
    spark_types = ["INTEGER", *(SPARK_TYPES.get(each, each) for each in types)]
    frame = frame.select([functions.col(f"c{index}").cast(each) for index, each in enumerate(spark_types)])
    frame.toDF("id", *(feature.name for feature in model.features)).createOrReplaceTempView("t")
    query = export_sql(model, "v", ExportOptions(dialect="spark", table="t", **options))
    return [row.asDict() for row in sorted(spark.sql(query).collect(), key=lambda row: row[0])]


def format_cell(feature, value):
    if np.isnan(value):
        return None
    return "never seen" if value == feature.unseen_index else feature.encode_json(value)


def get_columns(results, names):
    return np.array([[row[name] for name in names] for row in results], dtype=float)


def assert_like_the_service(model, rows, results):
    """`rows` hold JSON values."""
    decoded = np.array([[f.decode_json(cell) for f, cell in zip(model.features, row, strict=True)] for row in rows])
    values, is_invalid = Validator(model.features).validate(decoded)
    is_valid = ~is_invalid.any(axis=1)
    assert [row["error"] is None for row in results] == is_valid.tolist()
    assert [row["prediction"] is not None for row in results] == is_valid.tolist()
    expected = np.full((len(rows), len(model.classes)), np.nan)
    expected[is_valid] = Predictor(model).predict(values[is_valid]).probabilities
    np.testing.assert_allclose(
        get_columns(results, [f"probability_{name}" for name in model.classes]), expected, atol=1e-9, rtol=0
    )


def make_single_field_model(feature):
    is_category = isinstance(feature, Category)
    term = Levels.from_feature(feature) if is_category else Linear(field=feature.name)
    encoding = Encoding(terms=[term], imputers=[] if is_category else [Imputer(field=feature.name, mean=2)])
    weights = [np.linspace(-1, 1, encoding.column_count).tolist()]
    parts = {"features": [feature], "encoding": encoding, "weights": weights, "covariance": None}
    return make_model(0, class_count=2).model_copy(update=parts)


@pytest.mark.parametrize("seed", range(15))
def test_random_models_give_the_predictors_results(run_query, seed):
    model = make_model(seed, names=NAMES[: 1 + seed % 5], is_extended=seed >= 10)
    values = make_values(model.features, 30, seed)
    rows = [list(map(format_cell, model.features, row, strict=True)) for row in values.tolist()]
    results = run_query(model, rows, explain=True)
    predictor = Predictor(model)
    predictions = predictor.predict(values)
    explanation = predictor.explain(predictions)
    probability_names = [f"probability_{name}" for name in model.classes]
    part_names = ["baseline", *(f"contribution_{feature.name}" for feature in model.features)]
    versus = ["explained_class", "explained_versus"]
    fields = [feature.name for feature in model.features]
    assert list(results[0]) == ["id", *fields, "prediction", *probability_names, *versus, *part_names, "error"]
    assert [row["prediction"] for row in results] == [model.classes[index] for index in predictions.predicted]
    np.testing.assert_allclose(get_columns(results, probability_names), predictions.probabilities, atol=1e-9, rtol=0)
    parts = np.column_stack([explanation.baseline, explanation.contributions])
    np.testing.assert_allclose(get_columns(results, part_names), parts, atol=1e-9)


@pytest.mark.parametrize("seed", [0, 4, 5, 7])
def test_points_and_reasons_equal_the_predictors(run_query, seed):
    model = make_model(seed, class_count=2, names=NAMES[:4], is_extended=seed > 2)
    model = model.model_copy(update={"points": PointScale.from_text("600:50:20"), "adverse": model.classes[seed % 2]})
    values, predictor = make_values(model.features, 40, seed), Predictor(model)
    rows = [list(map(format_cell, model.features, row, strict=True)) for row in values.tolist()]
    results = run_query(model, rows, reasons=5)
    predictions = predictor.predict(values)
    np.testing.assert_allclose([row["points"] for row in results], predictor.compute_points(predictions), atol=1e-7)
    reasons = predictor.find_reasons(predictions, 5)
    for row, fields, contributions in zip(results, reasons.fields, reasons.contributions, strict=True):
        expected = [NAMES[field] for field in fields[contributions > 1e-12]]
        assert [row[f"reason_{number}"] for number in range(1, 6)] == expected + [None] * (5 - len(expected))


@pytest.mark.parametrize("pooled", [False, True])
def test_levels_match_as_in_the_service(run_query, pooled):
    levels = ["New York", "Größe", "AA", "aa", "${env:HOME}"]
    feature = Category(
        name="x", label="x", levels=levels, reference="AA", pooled=pooled, nullable=True, missing=["n/k"]
    )
    cells = [
        *levels,
        " new \t york ",
        "NEW YORK.",
        "GRÖSSE",
        "größe",
        "Gro\u0308ße",
        " AA",
        "Aa",
        " aA",
        "York",
        "",
        " ",
        None,
        "N/K",
        *("?", " n/a ", "#N/A", "NaN", "NULL", "NA", "<NA>"),
    ]
    model, rows = make_single_field_model(feature), [[cell] for cell in cells]
    assert_like_the_service(model, rows, run_query(model, rows))


@pytest.mark.parametrize("column_type", ["INTEGER", "DOUBLE PRECISION", "DECIMAL(10, 3)", "TEXT"])
def test_coded_levels_match_in_a_column_of_any_type(run_query, column_type):
    model = make_single_field_model(Category(name="x", label="x", levels=["0", "10", "-1"], reference="0"))
    rows = [[0], [10], [-1], [1], [100], [None]]
    assert_like_the_service(model, rows, run_query(model, rows, types=[column_type]))


@pytest.mark.parametrize("nullable", [False, True])
def test_invalid_numbers_are_rejected_as_in_the_service(run_query, nullable):
    feature = Number(name="x", label="x", nullable=nullable, whole=True, minimum=-10, maximum=10, missing=["-9"])
    model, rows = (
        make_single_field_model(feature),
        [[x] for x in (1.0, 1.5, -10.0, 11.0, -9.0, None, 1e308, float("inf"))],
    )
    results = run_query(model, [*rows, [float("nan")]])
    assert_like_the_service(model, [*rows, [None]], results)
    assert results[1]["error"] == "x must be a whole number from -10 to 10."


def make_date_model(**keys):
    feature = Date(name="x", label="x", nullable=True, **keys)
    weekday, month, hour = derived = [kind.from_date(feature) for kind in (Weekday, Month, Hour)]
    terms = [Levels.from_feature(weekday), Levels.from_feature(month), Linear(field=hour.name, scale=24)]
    encoding = Encoding(terms=terms, derived=derived, imputers=[Imputer(field=hour.name, mean=2)])
    weights = [np.sin(np.arange(encoding.column_count)).tolist()]
    return make_single_field_model(Number(name="x", label="x")).model_copy(
        update={"features": [feature], "encoding": encoding, "weights": weights}
    )


@pytest.mark.parametrize("has_offset", [False, True])
def test_dates_are_read_as_in_the_service(run_query, has_offset):
    days = ["2024-02-29", "2023-02-29", "1900-02-29", "1969-12-31", "2024-04-31", "2024-13-01", "0001-01-02", "2024-03"]
    clocks = ["T23:30", " 23:30:59.75", "T23:30:00Z", "T23:30-01:00", " 00:10:00+0530", " 23:30:00+01", "T25:00", "T1"]
    cells = [*days, *(f"2023-12-31{clock}" for clock in clocks), "31/12/2023", "soon", "", "N/A", None]
    model, rows = make_date_model(has_offset=has_offset), [[cell] for cell in cells]
    assert_like_the_service(model, rows, run_query(model, rows))


@pytest.mark.parametrize("column_type", ["DATE", "TIMESTAMP", "TIMESTAMPTZ"])
def test_a_date_may_have_any_of_the_databases_types(run_query, column_type):
    clock = {"DATE": "", "TIMESTAMP": " 23:30:15.5", "TIMESTAMPTZ": " 23:30:15-02:00"}[column_type]
    model, rows = make_date_model(has_offset=column_type == "TIMESTAMPTZ"), [[f"2024-02-29{clock}"], [None]]
    assert_like_the_service(model, rows, run_query(model, rows, types=[column_type]))


def test_text_is_never_read_as_zero(run_query):
    model, rows = Store.from_directory(get_bundled_directory()).load("exam").model, [["60", "70.5"], ["absent", "70"]]
    if run_query.dialect == "postgres":
        with pytest.raises(psycopg.errors.InvalidTextRepresentation):
            run_query(model, rows, types=["TEXT"] * 2)
    else:
        assert_like_the_service(model, [[60, 70.5], ["absent", 70]], run_query(model, rows, types=["TEXT"] * 2))


@pytest.mark.parametrize("name", ["awkward", "churn"])
def test_extreme_logits_stay_finite(run_query, request, name):
    model = Store.from_directory(request.config.rootpath / "tests/model/formats/1").load(name).model
    number = next(feature.name for feature in model.features if feature.type == "number")
    rows = [list((model.example | {number: value}).values()) for value in (-1e100, -1e6, 1e6, 1e100)]
    assert_like_the_service(model, rows, run_query(model, rows))


@pytest.mark.parametrize("dialect", ["spark", "bigquery", "snowflake"])
def test_the_other_dialects_parse_with_every_level_intact(dialect):
    for seed in range(3):
        model = make_model(seed, names=NAMES, is_extended=seed == 0)
        sql = export_sql(model, "v", ExportOptions(dialect=dialect, table="project.sales.applicants", explain=True))
        (query,) = sqlglot.parse(sql, dialect)
        levels = {level for feature in model.features for level in getattr(feature, "levels", []) if level in LEVELS}
        assert isinstance(query, exp.Select)
        assert levels | set(model.classes) <= {literal.name for literal in query.find_all(exp.Literal)}
        assert query.named_selects[-1] == "error"


def test_duckdb_needs_no_join_for_many_levels_or_spellings():
    feature = Category(name="x", label="x", levels=LEVELS, reference="plain")
    number = Number(name="x", label="x", missing=list("1234567"))
    with duckdb.connect() as database:
        database.execute("CREATE TABLE t AS SELECT 'plain' AS x FROM range(9)")
        for model in map(make_single_field_model, [feature, number]):
            plan = database.sql("EXPLAIN " + export_sql(model, "v", ExportOptions(table="t"))).fetchall()[0][1].lower()
            assert "projection" in plan and "join" not in plan


def test_a_query_that_differs_from_the_model_is_not_exported(monkeypatch):
    monkeypatch.setattr("logitserve.interop.sql.outputs.MIN_LOGIT", -3.0)
    with pytest.raises(InputError) as caught:
        export_sql(Store.from_directory(get_bundled_directory()).load("exam").model, "v", ExportOptions(table="t"))
    assert caught.value.problems[0].type == "conversion_mismatch"


def make_cyrillic_model():
    levels = ["съешь же ещё этих мягких", "французских булок да выпей чаю", *(f"город {index}" for index in range(300))]
    return make_single_field_model(Category(name="x", label="x", levels=levels, reference=levels[0]))


@pytest.mark.skipif(not shutil.which("sqlite3", path="/usr/bin"), reason="The system has no SQLite shell")
@pytest.mark.parametrize("seed", [None, 4, 11, 13])
def test_the_query_runs_in_the_systems_sqlite(seed):
    """Debian 12 has version 3.40, whose parser has a small stack."""
    model = make_cyrillic_model() if seed is None else make_model(seed, names=list("abcde"), is_extended=True)
    values = make_values(model.features, 20, 0)
    rows = [list(map(format_cell, model.features, row, strict=True)) for row in values.tolist()]
    with closing(sqlite3.connect("rows.db", autocommit=True)) as database:
        database.execute(f"CREATE TABLE t ({', '.join(feature.name for feature in model.features)})")
        database.executemany(f"INSERT INTO t VALUES ({', '.join('?' * len(model.features))})", rows)
    query = export_sql(model, "v", ExportOptions(dialect="sqlite", table="t", explain=True))
    output = subprocess.check_output(["/usr/bin/sqlite3", "-json", "-bail", "rows.db"], input=query, text=True)
    assert_like_the_service(model, rows, json.loads(output))


def export_with_classes(classes, dialect):
    feature = Number(name="x", label="x")
    model = make_single_field_model(feature).model_copy(update={"classes": classes})
    return export_sql(model, "v", ExportOptions(dialect=dialect, table="t"))


def test_class_names_become_distinct_columns_that_bigquery_allows():
    query = sqlglot.parse_one(export_with_classes([">50K.", ">50k!"], "bigquery"), "bigquery")
    assert query.named_selects[-3:-1] == ["probability_>50K_", "probability_>50k__2"]


def test_long_class_names_stay_distinct_columns(run_query):
    classes = ["ä" * 40 + "no", "ä" * 40 + "yes"]
    model = make_single_field_model(Number(name="x", label="x")).model_copy(update={"classes": classes})
    [row] = run_query(model, [[1.0]])
    assert [value for name, value in row.items() if name.startswith("probability_")] == [0.5, 0.5]


def test_spark_gets_try_cast_and_no_variable_to_substitute():
    query = export_with_classes(["no", "${env:HOME}"], "spark")
    assert "${" not in query and "TRY_CAST(`_ls_input`.`x` AS DOUBLE)" in query


def test_a_postgresql_query_advises_against_the_jit_compiler():
    assert "SET jit = off" in export_with_classes(["no", "yes"], "postgres").splitlines()[1]


def test_a_query_too_long_for_a_bigquery_view_gets_a_note():
    levels, notes = [f"{index:0300}" for index in range(500)], []
    model = make_single_field_model(Category(name="x", label="x", levels=levels, reference=levels[0]))
    export_sql(model, "v", ExportOptions(dialect="bigquery", table="t"), notes.append)
    assert "a BigQuery view may have 256,000" in notes[0]
