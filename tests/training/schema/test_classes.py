"""The classes of the target, and the positive one."""

import pandas as pd
import pytest

import logitserve
from tests.support.samples import make_binary_table
from tests.training.schema.tables import INDICES, ROW_COUNT, cycle_values, list_names, read_columns, read_csv


@pytest.mark.parametrize(
    ("labels", "options", "classes"),
    [
        (("yes", "yes", "no"), {}, ["no", "yes"]),
        (("Y", "Y", "N"), {}, ["N", "Y"]),
        (("tak", "tak", "nie"), {}, ["nie", "tak"]),
        (("positive", "neutral", "negative"), {}, ["negative", "neutral", "positive"]),
        (("T", "T", "F"), {}, ["F", "T"]),
        (("+", "+", "-"), {}, ["-", "+"]),
        (("positive", "positive", "negative"), {}, ["negative", "positive"]),
        (("smoker", "smoker", "non-smoker"), {}, ["non-smoker", "smoker"]),
        (("PASS", "PASS", "FAIL", "NA"), {}, ["FAIL", "PASS"]),
        (("+1", "+1", "-1"), {}, ["-1", "1"]),
        (("1.000000000000000000e+00", "1.0", "0.000000000000000000e+00"), {}, ["0", "1"]),
        (("bad", "bad", "good"), {}, ["good", "bad"]),
        (["left"] * 95 + ["stayed"] * 105, {}, ["left", "stayed"]),
        (["left"] * 105 + ["stayed"] * 95, {}, ["left", "stayed"]),
        (("stay", "stay", "leave"), {}, ["stay", "leave"]),
        (("stay", "stay", "leave"), {"positive": "STAY"}, ["leave", "stay"]),
        ((1, 0, "."), {"missing": "."}, ["0", "1"]),
        ((1, 0), {"missing": "0"}, ["0", "1"]),
        (("EU", "APAC", "NA"), {}, ["APAC", "EU", "NA"]),
        (("A", "B", "NA"), {"keep": "y"}, ["A", "B", "NA"]),
        ((10, 2, 1), {}, ["1", "2", "10"]),
    ],
)
def test_the_order_of_the_classes(labels, options, classes):
    assert read_columns({"y": cycle_values(*labels)}, **options).classes == classes


def test_a_retrain_keeps_the_served_positive_class():
    served = logitserve.train(make_binary_table().replace({"y": {0: "stay", 1: "leave"}}), target="y", positive="leave")
    dataset = read_columns({"y": cycle_values("stay", "leave", "leave")}, served=served.artifact)
    assert dataset.classes == served.classes == ["stay", "leave"]


def test_boolean_labels_have_each_others_spellings():
    spellings = read_columns({"y": cycle_values("Yes", "No")}, positive="No").spellings
    assert spellings == [["Yes", "No"], ["1", "0"], ["true", "false"]]


@pytest.mark.parametrize("first", [INDICES, cycle_values("p", "q")])
def test_a_label_spelled_like_the_target_is_no_header(first):
    dataset = read_csv(pd.DataFrame({"": first, "kind": cycle_values("a", "b", "c"), "y": cycle_values("y", "n")}))
    assert list_names(dataset) == ["kind"] and dataset.row_count == ROW_COUNT
