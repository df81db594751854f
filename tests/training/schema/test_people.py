"""No person is published, and no person or copied row is on both sides of a split."""

import numpy as np
import pandas as pd
import pytest

from logitserve.exceptions import InputError
from logitserve.training import tumor
from tests.support.commands import train
from tests.support.samples import make_binary_table
from tests.training.schema.tables import (
    INDICES,
    ROW_COUNT,
    cycle_values,
    format_values,
    list_names,
    read_columns,
    read_csv,
    repeat_values,
)

FULL_NAMES = [f"{first} {last}" for first in ("Ana", "Li", "Omar", "Émile") for last in ["Ab", "Bo", "Cy", "Du", "Ek"]]
PURPOSES = ["Education", "Vehicle", "Wedding", "Holiday", "Business"]


def count_groups(dataset):
    return len(set(dataset.sample.groups))


@pytest.mark.parametrize(
    ("name", "values", "group_count"),
    [
        ("PatientID", INDICES * 7 + 1000, ROW_COUNT),
        ("store_id", INDICES // 2, 100),
        ("Patient", INDICES % 8 + 1, 8),
        ("Account Number", cycle_values(1026785, 99685), ROW_COUNT),
        ("loan_no", INDICES * 37 + 5000, ROW_COUNT),
        ("pers_no", INDICES // 2 + np.where(INDICES < 120, 950, 90_000_000), 100),
        ("nhs", INDICES * 37 + 4_000_000_000, ROW_COUNT),
        ("ελεγχος", np.random.default_rng(0).permutation(600)[:ROW_COUNT] + 550_000, ROW_COUNT),
        ("mother_last_name", cycle_values("Okafor", "Silva", "Tanaka"), ROW_COUNT),
        ("seen_by", cycle_values("Dr Okafor", "Dr Silva"), ROW_COUNT),
        ("Номер клиента", INDICES % 40 * 13 + 550_000, 40),
        ("患者编号", INDICES % 40, 40),
        ("Subject", INDICES % 20 + 1, 20),
        ("Patient", format_values("x{}"), 40),
        ("c", cycle_values("anna berg", "omar said", "kwame boateng"), ROW_COUNT),
        ("c", format_values("P-{}"), 40),
        ("c", format_values("QZ{:04}"), 40),
        ("c", format_values("p{}@example.org", 20), 20),
        ("c", format_values("{} High Street", 20), 20),
        ("c", format_values("+44 20 7946 {:04}", 20), 20),
        ("c", cycle_values(*FULL_NAMES), 20),
        ("c", cycle_values("noah_silva", "isla_novak", "leo_nguyen", "mia_rossi", "ava_patel"), 5),
        ("c", cycle_values(*(surname + given for surname in "王李张刘陈" for given in "伟芳敏静丽娜军杰")), 40),
        ("c", format_values("030/84428{:02}", 10), 10),
        ("c", format_values("2021/{:04}", 10), 10),
        ("c", format_values("ул. Ленина, д. {}", 20), 20),
        ("c", format_values("AB {} C", 20), 20),
        ("c", cycle_values("post", "phone", "web", "p@example.org"), ROW_COUNT),
        ("code", INDICES // 2 * 9973 + 61_634, 100),
        ("MRD No.", np.where(INDICES < 2, 4_000_000, INDICES // 2 * 3001 + 200_000), 100),
        ("PatientID", INDICES % 60 + 1, 60),
        ("num_patient", INDICES % 40, 40),
        ("home_address", cycle_values(*(f"flat {letter}" for letter in "abcdefghij")), ROW_COUNT),
        ("doctor_id", cycle_values(1, 1, 2), ROW_COUNT),
        ("session_id", cycle_values(*"abcde"), 5),
        ("Customer", cycle_values(*(f"zq{letter}" for letter in "abcdefghijklmnopqrst")), 20),
        ("patient_nbr", INDICES // 2 * 37, 100),
        ("Nr", INDICES // 2 + 250, 100),
        ("Patient_No", cycle_values(*[1001] * 30, 1002, 1002, 1003, 1004), ROW_COUNT),
        ("Idnumber", INDICES // 2, 100),
        ("id", format_values("a{}", 10)[:100] + format_values("A{}", 10)[:100], 20),
    ],
)
def test_a_person_is_the_group_id_or_is_excluded(name, values, group_count):
    dataset = read_columns({name: values})
    assert list_names(dataset) == ["a", "b"] and count_groups(dataset) == group_count
    assert dataset.is_clustered == (group_count < ROW_COUNT)


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("ward", format_values("W{:03}", 20)),
        ("c", format_values("Store {:03}", 20)),
        ("c", repeat_values({f"k{index}": 40 if index < 2 else 5 for index in range(20)})),
        ("job", cycle_values(*FULL_NAMES)),
        ("subject", cycle_values("Maths", "English", "History", "Physics", "Art", "Music")),
        ("c", cycle_values(*(f"{kind} {loan}" for kind in PURPOSES for loan in ("Loan", "Refinancing")))),
        ("c", cycle_values(*(f"{letter}{number}" for letter in "EIJK" for number in range(10, 15)))),
        ("c", cycle_values(*(f"${low:,} to ${low + 4999:,}" for low in range(5000, 65_000, 5000)))),
        ("mobile", cycle_values("ios", "android", "none")),
        ("photo_id", cycle_values("yes", "no")),
        ("num_employees", np.random.default_rng(0).integers(1000, 9000, ROW_COUNT)),
        ("salary", np.random.default_rng(0).integers(37_000, 51_000, ROW_COUNT)),
        ("student", cycle_values("Yes", "No")),
        ("dose", INDICES * 5),
        ("mother", np.random.default_rng(0).gamma(4, 3, ROW_COUNT).round() + 16),
        ("no_emp", np.random.default_rng(0).geometric(0.1, ROW_COUNT)),
        ("employee_number", np.random.default_rng(0).lognormal(2, 1.2, ROW_COUNT).round()),
        ("num_guest", cycle_values(1, 2, 3, 4, 5, 6)),
        ("room", format_values("Room_Type {}", 7)),
        ("ano", INDICES % 30 + 1990),
        ("numero_dias", INDICES % 30 + 1),
        ("num_visits", np.random.default_rng(0).choice(5000, ROW_COUNT, replace=False) + 3000),
        ("city", cycle_values(*(f"zq{letter}" for letter in "abcdefghijklmnopqrstuvwxy"))),
        ("franchise_code", np.where(INDICES < 25, INDICES * 997 + 50_001, INDICES % 4 > 0)),
        ("rank", INDICES + 1),
        ("child", cycle_values(0, 0, 1, 2)),
        ("income", np.random.default_rng(0).integers(11_000_000, 47_000_000, ROW_COUNT)),
    ],
)
def test_a_place_a_kind_or_a_quantity_is_a_feature(name, values):
    dataset = read_columns({name: values})
    assert list_names(dataset) == ["a", "b", name] and count_groups(dataset) == ROW_COUNT


def test_rows_that_lack_an_id_are_not_one_person():
    assert count_groups(read_columns({"person": cycle_values("", "NA", "#N/A", "<NA>")}, id="person")) == ROW_COUNT


def test_a_level_needs_five_ids():
    jobs = repeat_values({"clerk": 80, "nurse": 80, "astronaut": 16})
    feature = read_columns({"job": jobs, "id": INDICES // 4}).features[-1]
    assert (feature.levels, feature.pooled) == (["clerk", "nurse"], False)


def test_several_id_columns_are_all_kept_apart():
    dataset = read_columns({"patient_id": INDICES // 2, "household_id": (INDICES + 1) // 4 * 2 + INDICES // 20})
    assert dataset.id_columns == ["patient_id", "household_id"] and count_groups(dataset) == 10


def test_of_several_unique_ids_the_model_remembers_the_one_named_as_an_id():
    columns = {"contact": format_values("p{}@example.org", ROW_COUNT), "row_id": INDICES, "customer_id": INDICES}
    assert read_columns(columns).id_columns == ["customer_id"]


def test_crossed_id_columns_need_the_id_option():
    columns = {"patient_id": INDICES // 5, "doctor_id": INDICES % 11}
    with pytest.raises(InputError, match="id='patient_id' or id='doctor_id'"):
        read_columns(columns)
    assert count_groups(read_columns(columns, id="doctor_id")) == 11


@pytest.mark.parametrize(("columns", "group_count"), [({}, 115), ({"id": INDICES // 2}, 65)])
def test_copies_share_a_group(columns, group_count):
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(115, 4)).round(2), columns=list("abcd"))
    copies = 100 + np.arange(100) // 2 % 15
    oversampled = table.iloc[[*range(100), *copies]].assign(y=INDICES // 100, **columns)
    assert count_groups(read_csv(oversampled)) == group_count


def test_copies_that_differ_in_one_column_share_a_group():
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(50, 5)).round(2), columns=list("abcde"))
    visits = table.iloc[INDICES % 50].assign(visit=INDICES // 50, y=INDICES % 2)
    assert count_groups(read_csv(visits)) == 50


def test_rows_that_repeat_because_few_are_possible_are_no_copies():
    table = pd.read_csv(tumor.RECIPE.data).drop_duplicates("id").drop(columns="id")
    assert table.duplicated().sum() > 200
    assert count_groups(read_csv(table, target="class")) == len(table)


def test_nothing_stored_holds_a_row_an_id_rare_text_or_a_path(tmp_path):
    table = make_binary_table().assign(
        who=format_values("secret-{}", ROW_COUNT),
        id=INDICES // 2 + 987_654_000,
        contact=format_values("p{}@example.org", 100),
        job=repeat_values({"clerk": 80, "nurse": 80, "typed once": 1}),
    )
    stored = train(tmp_path / "s", "m", "--target", "y", "--drop", "contact", data=table)
    content = b"".join(path.read_bytes() for path in stored.directory.iterdir())
    for private in ("secret-", "987654", "example.org", "typed once", str(tmp_path), repr(float(table.a[5]))[:12]):
        assert private.encode() not in content
    assert stored.model.id_columns == ["id"]
