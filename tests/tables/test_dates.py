from datetime import UTC, date, datetime, timedelta, timezone

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from logitserve.model.features import Date
from logitserve.tables.dates import build_date_feature, find_date_formats
from logitserve.tables.decoder import Decoder

MOMENTS = pd.Timestamp("2011-03-01") + pd.to_timedelta(np.random.default_rng(0).integers(0, 2 * 10**6, 60), "min")
PLAIN = Date(name="d", label="d")


def read_dates(texts):
    (date_format,) = find_date_formats(texts)
    feature = build_date_feature(texts, date_format, name="d", label="d")
    return pd.to_datetime(Decoder().decode_feature(feature, pl.Series(texts)), unit="s")


@pytest.mark.parametrize(
    "pattern",
    [
        *("%Y-%m-%d", "%Y%m%d", "%Y/%-m/%-d", "%d %m %Y", "%-d-%b-%y", "%d-%b-%y", "%-m/%-d/%Y", "%d.%m.%y"),
        *("%y-%m-%d", "%B %-d, %Y", "%a, %d %b %Y", "%d%b%Y", "%d%m%Y", "%m.%Y", "%Y-%m", "%Y%m", "%b-%y", "%B %Y"),
        *("%Y-%m-%dT%H:%M:%SZ", "%-m/%-d/%Y %-H:%M", "%d/%m/%Y %I:%M:%S %p", "%d%b%Y:%H:%M:%S", "%Y-%m-%d %H:%M UTC"),
    ],
)
def test_dates_are_read_as_people_write_them(pattern):
    expected = MOMENTS if "%M" in pattern else MOMENTS.normalize()
    expected = expected if "d" in pattern else expected.to_period("M").to_timestamp()
    assert read_dates([moment.strftime(pattern) for moment in MOMENTS]).tolist() == expected.tolist()


def test_a_column_that_cannot_tell_the_day_from_the_month_has_two_formats():
    assert find_date_formats(["01/02/2020", "03/04/2020"]) == ["%d/%m/%Y", "%m/%d/%Y"]
    assert find_date_formats(["01/02/2020", "03/14/2020"]) == ["%m/%d/%Y"]


@pytest.mark.parametrize(
    "texts", [["1/2", "10/12"], ["a", "b"], ["45123", "45124"], ["1612051231234"], ["9" * 999], []]
)
def test_other_text_has_no_format(texts):
    assert find_date_formats(texts) == []


def test_two_digit_years_of_birth_stay_in_order():
    years = [1951, 1960, 1968, 1969, 1985, 1999, 2004]
    assert read_dates([f"13/05/{year % 100:02}" for year in years]).year.tolist() == years


@given(st.datetimes(), st.integers(-14 * 60, 14 * 60))
def test_an_offset_is_applied_only_if_training_had_offsets(clock, minutes):
    moment = clock.replace(microsecond=0, tzinfo=timezone(timedelta(minutes=minutes)))
    in_utc = PLAIN.model_copy(update={"has_offset": True})
    for decode in ("decode_json", "decode_text"):
        assert getattr(in_utc, decode)(moment.isoformat()) == moment.timestamp()
        assert getattr(in_utc, decode)(clock.isoformat()) == np.inf
        assert getattr(PLAIN, decode)(moment.isoformat()) == moment.replace(tzinfo=UTC).timestamp()
    assert PLAIN.decode_json(PLAIN.encode_json(seconds := PLAIN.decode_json(clock.isoformat()))) == seconds


def test_a_typed_date_needs_no_format_and_json_takes_only_iso():
    feature = PLAIN.model_copy(update={"format": "%d/%m/%Y", "missing": ["01/01/1900"]})
    cells = [[date(2020, 2, 1), None], [datetime(2020, 2, 1), None], ["1/2/2020", "01/01/1900"], ["2020-02-01", "?"]]
    for column in map(pl.Series, cells):
        np.testing.assert_array_equal(Decoder().decode_feature(feature, column), [1_580_515_200, np.nan])
    assert {feature.decode_json(value) for value in ("1/2/2020", "2020-02-30", 20200201, True)} == {np.inf}
