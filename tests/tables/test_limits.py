"""A small upload cannot ask for much work, and one within the limits is not rejected."""

import gzip
import io
import os
import re
import signal
from functools import partial

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from logitserve.exceptions import LimitExceededError
from logitserve.tables.limits import Limits
from logitserve.tables.readers.child_process import call_in_child
from tests.tables.tables import make_raw_workbook, make_workbook, make_zip, score_body

LIMITS = Limits(max_rows=10_000, max_bytes=1 << 20)
HEADER = "mark1,mark2\n"


def make_parquet(encoding=None, **columns):
    file = io.BytesIO()
    pq.write_table(
        pa.table(columns),
        file,
        compression="zstd",
        store_schema=False,
        use_dictionary=not encoding,
        column_encoding=encoding,
    )
    return file.getvalue()


def repeat_string(length, count):
    return pa.DictionaryArray.from_arrays([0] * count, ["x" * length])


def add_far_cells(book):
    for index in range(40):
        book.create_sheet(str(index))["XFD5"] = 1


def merge_to_the_last_row(book):
    book["s"].merged_cells.add("A2:A1048576")


def understate_footer():
    """The footer's sizes are varints. Each of 4 bytes, as only the long string's is, becomes 1."""
    content = make_parquet("PLAIN", mark1=[7], mark2=["x" * (2 << 20)])
    start = len(content) - 8 - int.from_bytes(content[-8:-4], "little")
    footer = re.sub(rb"(?<=\x16)[\x80-\xff]{3}\x02", b"\x82\x80\x80\x00", content[start:])
    forged = content[:start] + footer
    assert pq.read_metadata(io.BytesIO(forged)).row_group(0).column(1).total_uncompressed_size == 1
    return forged


UPLOADS = {
    "rows": lambda: HEADER + "70,70\n" * 10_001,
    "blank lines": lambda: gzip.compress((HEADER + "\n" * (2 << 20)).encode()),
    "a line of commas": lambda: HEADER + "," * 100_000 + "\n",
    "short rows under a wide header": lambda: (
        "mark1,mark2" + ",x" * 4_998 + "\n" + "7," * 4_999 + "7\n" + "7\n" * 9_000
    ),
    "compressed text": lambda: gzip.compress((HEADER + f"70,{' ' * 1_000}70\n" * 2_000).encode()),
    "sparse JSON Lines": lambda: "".join(f'{{"mark{i}": 7}}\n' for i in range(2_000)),
    "a shared string": lambda: make_raw_workbook('<row><c t="s"><v>0</v></c></row>' * 2_000, "x" * 30_000),
    "a far cell with no reference": lambda: make_raw_workbook(
        '<row><c><v>1</v></c></row><row r="1000000">' + "<c/>" * 4_000 + "<c><v>1</v></c></row>"
    ),
    "far cells in many sheets": lambda: make_workbook(add_far_cells),
    "a merged range": lambda: make_workbook(merge_to_the_last_row, s=[["mark1", "mark2"], [70, 70]]),
    "a Parquet dictionary": lambda: make_parquet(mark1=[7] * 2_000, mark2=repeat_string(30_000, 2_000)),
    "a compressed Parquet page": lambda: make_parquet(mark1=[7], mark2=["x" * (2 << 20)]),
    "a Parquet footer that understates a page": understate_footer,
    "zipped text": lambda: make_zip({"a.csv": HEADER + f"70,{' ' * 1_000}70\n" * 2_000}),
    "Parquet prefixes": lambda: make_parquet("DELTA_BYTE_ARRAY", mark1=["7"] * 200, mark2=["x" * 30_000] * 200),
    "a Parquet list": lambda: make_parquet(mark1=[7], mark2=[7], x=[[0] * 500_000]),
    "Parquet rows": lambda: make_parquet(mark1=[7] * 10_001, mark2=[7] * 10_001),
}


@pytest.mark.parametrize("name", UPLOADS)
def test_an_upload_beyond_the_limits_is_rejected(name):
    content = UPLOADS[name]()
    assert len(content) < LIMITS.max_bytes
    with pytest.raises(LimitExceededError):
        score_body(content, LIMITS)


@pytest.mark.parametrize("function", [partial(bytearray, 1 << 30), os.abort], ids=["memory", "crash"])
def test_a_child_process_that_dies_is_replaced(function):
    with pytest.raises(LimitExceededError, match="384 MiB"):
        call_in_child(function, "The file", LIMITS)
    assert call_in_child(os.getpid, "The file", LIMITS) != os.getpid()


def test_a_child_process_is_stopped_at_its_timeout(monkeypatch):
    monkeypatch.setattr(Limits, "max_child_seconds", 0.05)
    with pytest.raises(LimitExceededError, match="seconds"):
        call_in_child(signal.pause, "The file", LIMITS)


@pytest.mark.parametrize("output_format", ["csv", "xlsx", "parquet"])
def test_the_output_is_limited(output_format):
    with pytest.raises(LimitExceededError, match="would have over"):
        score_body(HEADER + "x,y\n" * 200, Limits(max_rows=1_000, max_bytes=4_000), output_format)


def test_quoted_commas_and_blank_lines_are_no_work():
    upload = score_body("id," + HEADER + '"Lee, J., Jr., PhD",70,70\n\n' * 10_000, LIMITS)
    assert (upload.row_count, upload.failed_count) == (10_000, 0)


@pytest.mark.parametrize("encoding", [None, "PLAIN", "DELTA_LENGTH_BYTE_ARRAY", "DELTA_BYTE_ARRAY"])
def test_each_encoding_of_parquet_strings_is_read(encoding):
    upload = score_body(make_parquet(encoding, mark1=["70", "x"], mark2=["70", None]), LIMITS)
    assert (upload.row_count, upload.failed_count) == (2, 1)


@pytest.mark.parametrize(
    "settings",
    [{"data_page_version": "2.0"}, {"write_page_checksum": True, "max_rows_per_page": 1}, {"row_group_size": 1}, None],
)
def test_each_layout_of_parquet_pages_is_read(settings):
    frame, file = pl.DataFrame({"mark1": [70, 55], "mark2": ["70", "80"], "x": [[1], []], "y": None}), io.BytesIO()
    frame.write_parquet(file, use_pyarrow=bool(settings), pyarrow_options=settings)
    upload = score_body(file.getvalue(), LIMITS)
    assert (upload.row_count, upload.failed_count) == (2, 0)
