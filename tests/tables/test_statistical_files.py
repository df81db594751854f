"""SPSS, Stata and SAS files. pandas writes the Stata files, so that the reader is not only checked against itself."""

import gzip
import shlex
from datetime import date
from pathlib import Path

import numpy as np
import pandas as pd
import pyreadstat
import pytest

import logitserve
from tests.support.commands import run_cli
from tests.support.samples import parse_csv
from tests.tables.tables import read_rows, score_body

RANDOM = np.random.default_rng(0)
CODES = pd.DataFrame({"plan": RANDOM.integers(1, 4, 200), "score": RANDOM.integers(1, 6, 200)})
CODES["spend"] = RANDOM.normal(50, 10, 200).round(2)
CODES["left"] = (CODES["spend"] + 10 * (CODES["plan"] == 2) + RANDOM.normal(0, 15, 200) > 55).astype(int)
VALUE_LABELS = {
    "plan": {1: "basic", 2: "family", 3: "student"},
    "score": {1: "poor", 5: "excellent"},
    "left": {0: "no", 1: "yes"},
}
LABELS = {"spend": "Spend last month", "plan": "Question", "score": "Question"}
TEXT = CODES.assign(**{name: CODES[name].map(VALUE_LABELS[name]) for name in ("plan", "left")})


def write_spss(frame, **settings):
    pyreadstat.write_sav(frame, "in", column_labels=LABELS, variable_value_labels=VALUE_LABELS, **settings)
    return "in"


def write_stata(frame, version):
    frame.to_stata("in", write_index=False, version=version, variable_labels=LABELS, value_labels=VALUE_LABELS)
    return "in"


def train_linear(source):
    return logitserve.train(source, target="left", terms="linear", notify=id)


@pytest.fixture(scope="module")
def expected():
    return train_linear(TEXT.to_csv(index=False).encode()).predict(TEXT)["probability_yes"].tolist()


@pytest.mark.parametrize("write_file", [write_spss, lambda frame: write_stata(frame, 114)], ids=["sav", "dta"])
def test_a_labelled_file_trains_and_scores_as_its_csv_does(write_file, expected):
    model = train_linear(write_file(CODES))
    fields = [(feature.name, feature.label, feature.type) for feature in model.artifact.features]
    assert fields == [("plan", "plan", "category"), ("score", "score", "number"), ("spend", LABELS["spend"], "number")]
    for source in ("in", TEXT):
        assert list(model.predict(source)["probability_yes"]) == pytest.approx(expected, abs=1e-9)
    # The model decides between code and label, whichever values a later file has.
    scored = model.predict(write_file(CODES.assign(plan=[9, *CODES["plan"][1:]])))
    assert '"9"' in scored["error"][0] and list(scored["probability_yes"][1:]) == pytest.approx(expected[1:], abs=1e-9)
    rows = CODES["score"] == 5
    assert list(model.predict(write_file(CODES[rows]))["probability_yes"]) == pytest.approx(np.array(expected)[rows])


def test_advice_about_a_labelled_column_can_be_pasted():
    write_spss(CODES.assign(spend=[1e7, *CODES["spend"][1:]]))
    command = ["train", "m", "--data", "in", "--target", "left", "--terms", "linear"]
    advice = run_cli(*command).err.partition("--keep")[2].splitlines()[0].rstrip(".")
    assert run_cli(*command, "--keep", *shlex.split(advice)).status == 0


@pytest.mark.parametrize(("measure", "expected_type"), [("nominal", "category"), ("scale", "number")])
def test_a_nominal_variable_may_have_a_stray_code(measure, expected_type):
    write_spss(CODES.assign(plan=[8, *CODES["plan"][1:]]), variable_measure={"plan": measure, "score": "nominal"})
    declarations = read_rows(Path("in").read_bytes())[0].declarations
    assert (declarations[0].type, declarations[1].type) == (expected_type, "number")


def test_declared_missing_values_are_missing():
    frame = pd.DataFrame({"plan": [1, 9, 2], "score": [-1, 3, -7], "spend": [1.5, 2, 3]})
    write_spss(frame, missing_ranges={"plan": [9], "score": [{"lo": -9, "hi": -1}]})
    table, rows = read_rows(Path("in").read_bytes())
    assert table.declarations[0].type == "category"
    assert [column.is_null().to_list() for column in rows.frame[:, 1:2]] == [[True, False, True]]
    assert np.isnan(table.decoder.decode_numbers(rows.get_column(0)).values).tolist() == [False, True, False]


@pytest.mark.parametrize("writer", ["write_sav", "write_dta", "write_xport"])
def test_each_format_keeps_its_dates_also_when_compressed(writer):
    frame = pd.DataFrame({"mark1": [70], "mark2": [70], "day": [date(2024, 1, 31)]})
    getattr(pyreadstat, writer)(frame, "in")
    Path("in.gz").write_bytes(gzip.compress(Path("in").read_bytes()))
    for source in ("in", "in.gz"):
        [row] = parse_csv(run_cli("score", "exam", source).out)
        assert (row["mark1"], row["day"], row["prediction"]) == ("70", "2024-01-31", "pass")


@pytest.mark.parametrize("display_format", ["%tdDD/NN/CCYY", "%tcCCYY-NN-DD_HH:MM", "%tw", "%tmMon_CCYY", "%tq", "%th"])
def test_every_stata_date_format_gives_the_dates_that_pandas_reads(display_format):
    numbers = np.array([-3, 0, 131, np.nan]) * (1e9 if "%tc" in display_format else 1)
    pyreadstat.write_dta(pd.DataFrame({"day": numbers, "x": 1.0}), "in", variable_format={"day": display_format})
    days = read_rows(Path("in").read_bytes())[1].get_column(0)
    assert pd.to_datetime(days.to_list()).tolist() == pd.read_stata("in")["day"].tolist()


@pytest.mark.parametrize(
    ("writer", "display_format", "number"),
    [
        ("write_xport", "MONYY7.", 21_915),
        ("write_xport", "WORDDATE18.", 21_915),
        ("write_xport", "DTMONYY7.", 21_915 * 86_400),
        ("write_sav", "QYR8", 159_690 * 86_400),
    ],
)
def test_a_date_that_is_shown_in_words_or_as_a_period_is_a_date(writer, display_format, number):
    frame = pd.DataFrame({"day": [float(number)], "x": 1.0})
    getattr(pyreadstat, writer)(frame, "in", variable_format={"day": display_format})
    assert pd.Timestamp(read_rows(Path("in").read_bytes())[1].get_column(0)[0]) == pd.Timestamp("2020-01-01")


def test_a_truncated_file_is_rejected_and_so_is_an_upload():
    content = Path(write_stata(CODES, 118)).read_bytes()
    assert len(read_rows(content)[1]) == 200
    with pytest.raises(logitserve.InputError, match="cannot be read as an SPSS, Stata or SAS file"):
        read_rows(content[: len(content) // 2])
    with pytest.raises(logitserve.UnsupportedFormatError, match="Save it as CSV"):
        score_body(content)
