"""Where training stops, it names the cause and an option that works."""

import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from logitserve.exceptions import InputError
from logitserve.training import tumor
from tests.support.commands import CHURN, run_cli
from tests.support.samples import make_binary_table
from tests.training.schema.tables import INDICES, cycle_values, format_values, list_names, read_columns, read_csv

TABLE = make_binary_table()
RNG = np.random.default_rng(0)


def replace_cells(column, *values):
    """From line 14 on."""
    return np.concatenate([column[:12], np.array(values, dtype=object), column[12 + len(values) :]])


@pytest.mark.parametrize(
    ("columns", "words", "options"),
    [
        ({"alive": TABLE.y.map({0: "no", 1: "yes"})}, "restates", ["drop", "keep"]),
        ({"dose": 100 * TABLE.y + TABLE.a}, "restates", ["drop", "keep"]),
        ({"b": replace_cells(TABLE.b, "absent", "#" * 200)}, "line 14", ["missing", "missing", "drop"]),
        ({"b": replace_cells(TABLE.b, "12O")}, '"12O"', ["missing", "drop"]),
        ({"b": replace_cells(TABLE.b, "<0.3")}, "censored", ["drop", "missing"]),
        ({"b": replace_cells(TABLE.b, 9999)}, "line 14: b is 9999", ["missing", "keep"]),
        ({"c": replace_cells(np.exp(TABLE.b * 0.6 + 1.5), 58, 66, 4870)}, "c is 4870", ["missing", "keep"]),
        ({"nurse": cycle_values("zqa", "zqb", "zqc", "zqd", "zqe")}, "name people", ["id", "drop", "keep"]),
        ({"SourceID": cycle_values(1, 1, 2, 7)}, "codes", ["category", "id", "keep"]),
        ({"b": replace_cells(TABLE.b, 270)}, "b is 270", ["missing", "keep"]),
        ({"c": cycle_values(1, 2, 3, 4, 5, 98, 99)}, "c is 98", ["missing", "missing", "keep"]),
        ({"c": replace_cells(INDICES % 150, -99)}, "c is -99", ["missing", "keep"]),
        ({"c": cycle_values(1, 2, 3, ".")}, 'c is "."', ["missing", "category", "drop"]),
        ({"c": replace_cells(np.array(format_values("{} kg")), "9 lb")}, "units: kg, lb", ["drop"]),
        ({"c": replace_cells(np.array(format_values("{}%")), 0.14)}, "mixes units", ["drop"]),
        ({"c": cycle_values(1, 2, "1,2")}, "list of choices", ["category", "keep"]),
        ({"c": cycle_values("1,2", "1,3", "2,3")}, "list of choices", ["category", "keep"]),
        ({"c": format_values("{}k")}, "no single unit", ["category", "drop"]),
        ({"c": replace_cells(INDICES % 60 + 18, -1)}, "c is -1", ["missing", "keep"]),
        (
            {"surgeon": cycle_values("Okafor", "Silva", "Tanaka", "Berg", "Novak")},
            "name people",
            ["id", "drop", "keep"],
        ),
        ({"c": cycle_values("Okafor", "Silva", "Tanaka", "Berg", "Novak")}, "name people", ["id", "drop", "keep"]),
        ({"c": cycle_values("Иванов", "Петров", "Орлов", "Попов", "Волков")}, "name people", ["id", "drop", "keep"]),
        ({"c": format_values("F{:02}", 20)}, "name people", ["id", "drop", "keep"]),
        ({"c": cycle_values(*(f"San Zq{chr(97 + i)}" for i in range(20)))}, "name people", ["id", "drop", "keep"]),
        ({"Sexo segun DNI": cycle_values("Femenino", "Masculino")}, "ids or codes", ["category", "id", "keep"]),
        ({"c": np.where(INDICES % 3, format_values("{}k"), INDICES)}, "no single unit", ["category", "drop"]),
        ({"b": replace_cells(TABLE.b, "absent", "< LOD")}, "censored", ["drop", "missing", "missing"]),
        ({"refund": np.where(TABLE.y, TABLE.a + 0.001, 0)}, "restates", ["drop", "keep"]),
        ({"cause": np.where(TABLE.y & (INDICES % 3 > 0), cycle_values("x", "z"), "")}, "blanks", ["drop", "keep"]),
        ({"cause": np.where(TABLE.y & (INDICES % 3 == 0), "x", "")}, "one class only", ["drop", "keep"]),
        ({"y": cycle_values(*[0, 1] * 10, -1)}, "no real label", ["missing", "keep"]),
        ({"y": cycle_values(*["Ja", "Nein"] * 10, "offen")}, "no real label", ["missing", "keep"]),
        ({"y": cycle_values("benign", "malignant", "B", "M")}, "Spell each class", ["keep"]),
        ({"born": cycle_values(19500131, 19841224)}, "may hold dates", ["drop", "keep"]),
        ({"πελάτης": RNG.integers(10**5, 10**6, 200)}, "may be ids", ["id", "keep"]),
        ({"y": cycle_values(0, 1, "pending")}, "no real label", ["missing", "keep"]),
        ({"seen": cycle_values(45322, 45400)}, "may hold dates", ["drop", "keep"]),
        ({"c": cycle_values(*RNG.integers(10_000, 99_999, 20))}, "codes", ["category", "id", "keep"]),
        ({"c": RNG.integers(10**7, 10**8, 200)}, "may be ids", ["id", "keep"]),
        ({"y": cycle_values(0, 1, ".")}, "no real label", ["missing", "keep"]),
        ({"y": cycle_values("yes", "no", "Y")}, "Spell each class", ["keep"]),
        ({"Net Pay": TABLE.a**2, "net_pay": TABLE.b**2}, "both be the field", ["map"]),
    ],
)
def test_an_ambiguous_column_stops_training_and_each_option_resolves_it(columns, words, options):
    with pytest.raises(InputError) as error:
        read_columns(columns)
    assert words in str(error.value)
    assert [option.name for option in error.value.message.options] == options
    for group in error.value.message.parts:
        if not isinstance(group, str):
            values = [option.value for option in group]
            assert read_columns(columns, **{group[0].name: values if len(values) > 1 else values[0]}).features


def test_one_message_lists_every_ambiguous_column_with_options_that_can_be_pasted():
    table = TABLE.assign(
        a=replace_cells(TABLE.a, -999), b=replace_cells(TABLE.b, "not done"), seen=cycle_values(45322, 45400), c=TABLE.y
    )
    table.to_csv("table.csv", index=False)
    command = ["train", "m", "--data", "table.csv", "--target", "y", "--terms", "linear"]
    outcome = run_cli(*command)
    options = ["--missing=-999", "--missing 'not done'", "--drop seen", "--drop c"]
    assert outcome.status == 2 and [option for option in options if option not in outcome.err] == []
    assert run_cli(*command, *shlex.split(" ".join(options))).status == 0


@pytest.mark.parametrize("positive_share", [0.5, 0.1])
def test_blanks_that_nearly_give_the_label_are_a_leak(positive_share):
    rng = np.random.default_rng(0)
    y = rng.random(600) < positive_share
    desks = np.where(y ^ (rng.random(600) < 0.015), rng.choice(list("ABC"), 600), "")
    with pytest.raises(InputError, match="claim_desk by its values or its blanks"):
        read_csv(pd.DataFrame({"age": rng.integers(20, 80, 600), "claim_desk": desks, "y": y}))


def make_leaks():
    rng = np.random.default_rng(0)
    y, three_classes, x = rng.integers(2, size=600), rng.integers(3, size=600), rng.integers(20, 100, 600)
    yield {"term": y * 3 + rng.normal(size=600), "c": np.where(y | (rng.random(600) < 0.01), x * 911, 0), "y": y}
    yield {"term": x, "c": three_classes * 25 + rng.integers(27, size=600), "y": three_classes}
    yield {"term": rng.normal(size=600), "c": np.where(rng.random(600) < 0.3, 56.04 + 6 * y, x), "y": y}
    yield {"term": x, "c": np.where(y & (rng.random(600) < 0.65), rng.random(600), 0), "y": y}


@pytest.mark.parametrize("columns", [*make_leaks()], ids=["beside a strong one", "3 classes", "class means", "zeros"])
def test_a_leak_is_found_whatever_the_other_columns_and_the_classes(columns):
    with pytest.raises(InputError) as error:
        read_csv(pd.DataFrame(columns))
    assert [(problem.type, problem.location) for problem in error.value.problems[:-1]] == [("target_leakage", ("c",))]


def test_copies_of_rows_are_no_shared_values():
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(305, 6)), columns=list("abcdef"))
    assert (
        len(read_csv(table.iloc[[*range(300), *[*range(300, 305)] * 60]].assign(y=np.arange(600) // 300)).features) == 6
    )


def test_a_strong_honest_predictor_is_no_leak():
    table = pd.read_csv(tumor.RECIPE.data)[["uniformity_of_cell_size", "mitoses", "class"]]
    assert list_names(read_csv(table, target="class")) == ["uniformity_of_cell_size", "mitoses"]


@pytest.mark.parametrize(
    ("columns", "options", "words"),
    [
        ({"y": 1}, [], ["only one class", "--target"]),
        ({"y": INDICES / 7}, [], ["continuous", "--target"]),
        ({"y": ["rare"] * 3 + ["usual"] * 197}, [], ["rare", "too small"]),
        ({"y": (TABLE.a > TABLE.b).astype(int)}, ["--l2", 0], ["separation", "a, b", "--l2"]),
        ({"c": TABLE.y * (INDICES < 20)}, ["--l2", 0], ["separation: c"]),
        ({"c": TABLE.a + TABLE.b}, ["--l2", 0], ["collinearity", "a, b, c"]),
        ({"ward": cycle_values(*"abcdefgh")}, ["--max-weights", 5], ["ward (8)", "--drop"]),
        ({}, ["--drop", "c"], ["no column 'c'"]),
        ({}, ["--drop", "a", "--keep", "a"], ["disagree about a"]),
        ({}, ["--drop", "a", "--drop", "b"], ["No column is left"]),
        ({"y": cycle_values("a", "b", "c")}, ["--threshold", 0.3], ["two classes"]),
    ],
)
def test_it_stops_names_the_cause_and_stores_nothing(columns, options, words):
    TABLE.assign(**columns).to_csv("table.csv", index=False)
    outcome = run_cli("train", "m", "--data", "table.csv", "--target", "y", *options)
    assert outcome.status == 2 and [word for word in words if word not in outcome.err] == []
    assert not Path("models").exists()


@pytest.mark.parametrize("name", ["../up", "a/b", "a b", ".hidden", "é", "x" * 65, "a\n"])
def test_an_unsafe_name_is_rejected(name):
    outcome = run_cli("train", name, "--data", CHURN, "--target", "Churned")
    assert outcome.status == 2 and "cannot name a model" in outcome.err


def test_the_question_about_a_shared_value_of_one_class_names_it():
    values = np.where((INDICES % 2 == 1) & (INDICES < 100), 0.125, np.random.default_rng(0).normal(size=len(INDICES)))
    with pytest.raises(InputError, match=r"25% of rows share, each in one class only \(0\.125\)"):
        read_columns({"c": values, "y": INDICES % 2})
