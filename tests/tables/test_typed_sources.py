"""Parquet, JSON Lines, directories and DataFrames."""

import errno
import gzip
import json
import os
from datetime import date, datetime
from decimal import Decimal
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

import logitserve
from logitserve.tables import partitions, table
from logitserve.tables.cells import format_text
from logitserve.tables.options import ReadOptions
from logitserve.tables.readers import json_lines
from logitserve.tables.sources import open_table
from logitserve.tables.table import RecordBatch
from tests.support.commands import run_cli
from tests.support.samples import P_PASS, parse_csv
from tests.tables.tables import CLEAN, encode_content, get_probabilities, read_rows, score_body, score_content

MARKS = pl.read_csv(CLEAN.encode())


@pytest.fixture(scope="module")
def exam():
    return logitserve.load_model("exam")


def write_parts(*frames, suffix="parquet"):
    Path("parts").mkdir()
    Path("parts/_SUCCESS").touch()
    for index, frame in enumerate(frames):
        getattr(frame, f"write_{suffix}")(f"parts/{index}.{suffix}")


def test_parquet_keeps_its_types_nulls_and_dictionaries():
    columns = {
        "mark1": pa.array([70, None], pa.int8()),
        "mark2": pa.array([Decimal("70.0"), Decimal("1.5")]),
        "site": pa.array(["east", None]).dictionary_encode(),
        "day": pa.array([date(2024, 1, 31), None]),
        "visits": pa.array([[1, 2], None]),
        "note": pa.array(["=1+1", ""]),
    }
    pq.write_table(pa.table(columns), "in.parquet")
    assert run_cli("score", "exam", "in.parquet", "-o", "out.parquet").status == 1
    Path("body.parquet").write_bytes(score_body(Path("in.parquet").read_bytes(), output_format="parquet").content)
    for scored in map(pl.read_parquet, ("out.parquet", "body.parquet")):
        assert scored[:, :6].equals(pl.read_parquet("in.parquet"))
        assert scored[:, :6].schema == pl.read_parquet("in.parquet").schema
        assert scored["probability_pass"].to_list() == [pytest.approx(P_PASS), None]


def test_spark_timestamps_and_wide_decimals_come_back_unchanged():
    wide = Decimal("1" * 45 + ".25")
    columns = {
        "mark1": pa.array([Decimal(70)], pa.decimal256(76, 38)),
        "mark2": [70],
        "valid_to": [datetime(9999, 12, 31)],
        "amount": pa.array([wide], pa.decimal256(50, 2)),
    }
    pq.write_table(pa.table(columns), "in.parquet", use_deprecated_int96_timestamps=True)
    for text in (run_cli("score", "exam", "in.parquet").out, score_body(Path("in.parquet").read_bytes()).content):
        [row] = pl.read_csv(encode_content(text), infer_schema=False).to_dicts()
        assert (row["valid_to"], Decimal(row["amount"])) == ("9999-12-31", wide)
        assert float(row["probability_pass"]) == pytest.approx(P_PASS)


def test_row_groups_are_read_in_batches_and_in_order(monkeypatch):
    monkeypatch.setattr(table, "_MAX_BATCH_ROW_COUNT", 30)
    pl.DataFrame({"a": range(1, 501)}).write_parquet("in.parquet", row_group_size=50)
    with open_table("in.parquet", ReadOptions(), []) as opened:
        assert len(opened.batches.partitions) > 1 and max(map(len, opened.batches)) == 30
        rows = RecordBatch.concatenate(opened.batches)
    assert rows.get_column(0).to_list() == rows.lines.to_list() == list(range(1, 501))


@pytest.mark.parametrize("suffix", ["parquet", "csv", "ndjson"])
@pytest.mark.parametrize("source", ["parts", "parts/*"])
def test_several_files_are_one_table(source, suffix):
    empty = [] if suffix == "ndjson" else [MARKS.clear()]
    write_parts(*empty, MARKS[:1].cast({"mark1": pl.Int64}), MARKS[1:].select("mark2", "name", "mark1"), suffix=suffix)
    assert get_probabilities(run_cli("score", "exam", source)) == get_probabilities(score_content(CLEAN))


@pytest.mark.parametrize("suffix", ["parquet", "ndjson"])
def test_files_whose_dtypes_differ_have_one_schema_for_training(suffix):
    random = np.random.default_rng(0)
    first = pl.DataFrame({"age": random.integers(20, 80, 40), "site": None, "y": ["no", "yes"] * 20})
    second = first.with_columns(pl.col("age") + 0.5, site=pl.Series(random.choice(["east", "west"], 40)))
    write_parts(first, second, suffix=suffix)
    with open_table("parts", ReadOptions(), [], multipass=True) as opened:
        frames = [batch.frame for batch in opened.batches]
    assert pl.concat(frames).rows() == first.rows() + second.rows()


def test_parquet_output_holds_the_dtypes_of_every_file():
    write_parts(MARKS[:1].cast({"mark1": pl.Int64}), MARKS[1:].cast({"name": pl.Categorical}))
    assert run_cli("score", "exam", "parts", "-o", "out.parquet").status == 0
    assert pl.read_parquet("out.parquet", columns=MARKS.columns).equals(MARKS)


def test_a_glob_skips_hidden_directories():
    MARKS.write_parquet("parts/_temporary/0.parquet", mkdir=True)
    MARKS.write_parquet("parts/2027/0.parquet", mkdir=True)
    assert len(get_probabilities(run_cli("score", "exam", "parts/**/*.parquet"))) == len(MARKS)


@pytest.mark.parametrize("source", ["t", "t/year=2027", "t/*/*.parquet"])
@pytest.mark.parametrize(("marker", "name"), [("_delta_log/0.json", "Delta"), ("metadata/v1.metadata.json", "Iceberg")])
def test_the_files_of_a_table_format_are_rejected(source, marker, name):
    MARKS.write_parquet("t/year=2027/0.parquet", mkdir=True)
    Path("t", marker).parent.mkdir()
    Path("t", marker).write_text("{}")
    outcome = run_cli("score", "exam", source)
    assert outcome.status == 2 and name in outcome.err and "Export its current rows" in outcome.err


def test_numbered_files_are_read_in_their_order():
    write_parts(*(pl.DataFrame({"a": [index]}) for index in range(12)))
    with open_table("parts", ReadOptions(), []) as opened:
        assert RecordBatch.concatenate(opened.batches).get_column(0).to_list() == list(range(12))


def test_hive_directories_are_columns():
    MARKS.write_parquet("parts", partition_by="name")
    MARKS.to_pandas().to_parquet("hive", partition_cols=["mark2"])
    for source in ("parts", "hive"):
        outcome = run_cli("score", "exam", source)
        assert sorted(get_probabilities(outcome)) == sorted(get_probabilities(score_content(CLEAN)))


@pytest.mark.parametrize(
    ("second", "cause"),
    [
        (MARKS.rename({"name": "pupil"}), "only one of them has name, pupil"),
        (MARKS.cast({"mark1": pl.String}), "its column mark1 is String, not Float64"),
        (None, "cannot be read as Parquet"),
    ],
)
def test_a_corrupt_or_different_partition_is_named_and_leaves_no_output(second, cause):
    write_parts(MARKS, MARKS if second is None else second)
    if second is None:
        os.truncate("parts/1.parquet", 100)
    for options in (["-o", "out.parquet"], []):
        outcome = run_cli("score", "exam", "parts", *options)
        assert outcome.status == 2 and "1.parquet" in outcome.err and cause in outcome.err
        assert not outcome.out and list(Path().iterdir()) == [Path("parts")]


@pytest.mark.parametrize("use_dictionary", [True, False])
def test_a_parquet_string_that_is_not_utf8_is_corrupt(use_dictionary):
    pq.write_table(MARKS.to_arrow(), "in", compression="none", use_dictionary=use_dictionary)
    with pytest.raises(logitserve.InputError, match="cannot be read as Parquet"):
        score_body(Path("in").read_bytes().replace("ñ".encode(), b"\xff\xff"))


def test_json_lines_keep_their_types_and_may_add_keys():
    lines = ['{"mark1": 70, "mark2": 70}', "", '{"mark2": 70, "mark1": true}', "[70]", '{"mark1": 7, "late": [1]}']
    content = gzip.compress("\n".join(lines).encode())
    rows = parse_csv(score_content(content).out)
    assert float(rows[0]["probability_pass"]) == pytest.approx(P_PASS) and rows[3]["late"] == "[1]"
    assert [row["error"].partition(",")[0] for row in rows[1:]] == [
        'mark1 is "true"',
        "The line is no JSON object.",
        "mark2 is empty",
    ]
    assert read_rows(content)[1].lines.to_list() == [1, 3, 4, 5]


JSON_VALUES = st.sampled_from([7, 2**53 + 1, 2**63, 0.1, True, None, "7", 'é"\n', [1]])


@given(
    st.lists(st.dictionaries(st.sampled_from(["a", "^b$", "", 'c"']), JSON_VALUES, min_size=1), min_size=1, max_size=4)
)
def test_each_value_of_json_lines_is_kept_wherever_its_key_and_type_first_occur(rows):
    with patch.object(json_lines, "_SAMPLE_SIZE", 20):
        opened, batch = read_rows("\n".join(map(json.dumps, rows)))
    assert set(opened.header) == {key for row in rows for key in row}
    for key, column in zip(opened.header, batch.frame, strict=True):
        values = [row.get(key) for row in rows]
        expected = ["" if each is None else each if isinstance(each, str) else json.dumps(each) for each in values]
        assert format_text(column).to_list() == expected


def test_a_pandas_frame_keeps_its_index_and_its_objects_keep_their_types(exam):
    frame = pd.DataFrame({"Mark 1": [70, True, None], "mark2": pd.array([70, 70, 70], "Int64")}, index=list("xyz"))
    frame[0], frame["band"], frame["other"] = pd.period_range("2024", periods=3), pd.cut([1, 2, 3], 2), object()
    result = exam.predict(frame)
    assert list(result.index) == list("xyz") and result.loc["x", "probability_pass"] == pytest.approx(P_PASS)
    assert result["prediction"].isna().tolist() == [False, True, True] and '"true"' in result.loc["y", "error"]
    result.loc["x", "low_pass"] = 0  # The result is an ordinary, writable DataFrame.
    assert exam.predict(frame[:0]).dtypes.equals(result.dtypes)


def test_a_named_index_is_a_column(exam):
    frame = pd.DataFrame({"mark1": [70], "mark2": [70]}).set_index("mark1")
    assert exam.predict(frame)["probability_pass"].to_dict() == {70: pytest.approx(P_PASS)}


def test_a_polars_frame_and_a_file_give_the_same_columns(exam):
    Path("in.csv").write_text(CLEAN.partition("\n")[2])
    expected = exam.predict(MARKS)
    assert exam.predict("in.csv", columns=["name", "mark1", "mark2"]).equals(expected)
    assert exam.predict(MARKS.rename({"mark1": "a=b"}).lazy(), map={"a=b": "mark1"}).equals(expected)
    unnamed = pd.DataFrame(MARKS[:, 1:].to_numpy())
    assert pl.from_pandas(exam.predict(unnamed, columns=["mark1", "mark2"])).equals(expected)
    with pytest.raises(logitserve.UnsupportedFormatError, match="ndarray"):
        exam.predict(np.ones((1, 2)))


def test_a_cache_spills_to_disk_and_can_be_read_again(monkeypatch):
    monkeypatch.setattr(partitions, "CACHE_MEMORY_BYTES", 3_000)
    monkeypatch.setattr(table, "_MAX_BATCH_ROW_COUNT", 100)
    with open_table(pl.DataFrame({"a": range(1_000)}), ReadOptions(), []) as opened:
        cached = opened.batches.cache(lambda batch, factor: batch.get_column(0).to_numpy() * factor, [2] * 10)
        assert cached.reduce(np.sum) == cached.reduce(np.sum, uses_threads=True) == 999_000


def test_a_full_disk_during_a_spill_is_a_storage_error(monkeypatch):
    monkeypatch.setattr(partitions, "CACHE_MEMORY_BYTES", 0)
    monkeypatch.setattr("tempfile.TemporaryFile", lambda **_: Path("/dev/full").open("r+b"))  # noqa: SIM115
    with (
        pytest.raises(logitserve.StorageError, match=os.strerror(errno.ENOSPC)),
        open_table(CLEAN.encode(), ReadOptions(), [], multipass=True),
    ):
        pass


def test_a_stream_cannot_be_iterated_twice_in_silence():
    with open_table(CLEAN.encode(), ReadOptions(), []) as opened:
        assert opened.batches.reduce(len) == 4
        with pytest.raises(RuntimeError, match="multipass"):
            opened.batches.reduce(len)
