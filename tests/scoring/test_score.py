import csv
import io
import resource
import signal
import subprocess
import sys
from pathlib import Path

import openpyxl
import polars as pl
import pytest

from tests.support.commands import LOGITSERVE, run_cli
from tests.support.samples import P_PASS, parse_csv
from tests.support.servers import spawn_process, wait_until
from tests.tables.tables import read_rows, score_body

MANY = "id,mark1,mark2\n" + "".join(f"{i:06},70,70\n" for i in range(200_000))  # several batches


def score_text(text, *options):
    Path("in.csv").write_text(text)
    return run_cli("score", "exam", "in.csv", *options)


def test_the_columns_and_their_values():
    outcome = score_text("id,mark1,mark2\n007,70.0,70\n")
    [row] = parse_csv(outcome.out)
    added = ["prediction", "probability_fail", "probability_pass", "low_pass", "high_pass", "warnings", "error"]
    assert outcome.status == 0 and list(row) == ["id", "mark1", "mark2", *added]
    assert (row["id"], row["mark1"], row["prediction"]) == ("007", "70.0", "pass")
    assert [float(row[name]) for name in added[2:5]] == pytest.approx([P_PASS, 0.838037, 0.961849], abs=1e-6)


def test_threshold_and_explain():
    [row] = parse_csv(score_text("mark1,mark2\n70,70\n", "--threshold", 0.95, "--explain").out)
    parts = sum(float(row[name]) for name in ("baseline", "contribution_mark1", "contribution_mark2"))
    assert row["prediction"] == "fail" and parts == pytest.approx(-15.07117373 + 70 * (0.09997676 + 0.15011859))


def test_a_bad_row_gets_its_own_error_and_keeps_its_position():
    outcome = score_text("id,mark1,mark2\na,absent,70\nb,70,70\nc,70,101\nd,70\ne,70,70,70\nf,,70\ng,70,70\nh,70,70\n")
    rows = parse_csv(outcome.out)
    assert outcome.status == 1 and "5 of 8 rows" in outcome.err
    assert [row["id"] for row in rows] == list("abcdefgh")
    assert [row["id"] for row in rows if row["prediction"]] == list("bgh")
    assert rows[0]["error"] == 'mark1 is "absent", but must be a number from 0 to 100.'
    assert '"101"' in rows[2]["error"] and "only 2" in rows[3]["error"] and "4 cells" in rows[4]["error"]


def test_a_late_invalid_cell_is_that_rows_error():
    scored = score_text(MANY + 'late,"two\nlines",70\nlast,70.5,70\n').out
    rows = pl.read_csv(scored.encode(), infer_schema=False)
    assert rows["id"].to_list() == [*(f"{i:06}" for i in range(200_000)), "late", "last"]
    assert rows.drop_nulls("error")["id"].to_list() == ["late"]


def test_a_column_of_the_same_name_is_not_overwritten():
    [row] = parse_csv(score_text("mark1,mark2,prediction\n70,70,mine\n").out)
    assert (row["prediction"], row["prediction_2"]) == ("mine", "pass")


def test_formulas_stay_text_and_numbers_stay_numbers():
    cells = ["=1+1", "@SUM(A1)", "+cmd", "-2+3", " \t=1", "-5", "007"]
    text = "=head,mark1,mark2\n" + "".join(f"{cell},70,70\n" for cell in cells)
    assert [row["'=head"] for row in parse_csv(score_text(text).out)] == [
        *("'" + cell for cell in cells[:5]),
        "-5",
        "007",
    ]
    score_text(text, "-o", "out.xlsx")
    column = openpyxl.load_workbook("out.xlsx").active["A"]
    assert [cell.value for cell in column] == ["=head", *cells[:5], -5, "007"]
    assert {cell.data_type for cell in column} == {"s", "n"}


@pytest.mark.parametrize("name", ["in.csv", "./in.csv", "link.csv"])
def test_the_input_is_never_replaced(name):
    Path("link.csv").symlink_to("in.csv")
    outcome = score_text("mark1,mark2\n70,70\n", "-o", name)
    assert outcome.status == 2 and Path("in.csv").read_text() == "mark1,mark2\n70,70\n"


def test_a_late_failure_leaves_the_old_output():
    Path("out.csv").write_text("old")
    assert score_text(MANY + 'x,"70,70\n', "-o", "out.csv").status == 2
    assert Path("out.csv").read_text() == "old" and len(list(Path().iterdir())) == 2


@pytest.mark.parametrize(("number", "name"), [(signal.SIGTERM, "out.csv"), (signal.SIGINT, "out.parquet")])
def test_a_stopped_run_leaves_no_file(number, name):
    with (
        spawn_process([LOGITSERVE, "score", "exam", "-", "-o", name], stdin=subprocess.PIPE) as process,
        process.stdin,
    ):
        wait_until(lambda: list(Path().iterdir()))
        process.send_signal(number)
        assert process.wait(20) == 128 + number
    assert list(Path().iterdir()) == []


def test_a_sigterm_during_a_garbage_collection_is_not_lost():
    """The finalizer is a C function, so the signal stays pending until the collection has ended."""
    script = """
import ctypes, functools, gc, os, signal
from logitserve.cli import main

class Garbage(list):
    __del__ = staticmethod(functools.partial(ctypes.CDLL(None).kill, os.getpid(), int(signal.SIGTERM)))

def collect_twice():
    gc.collect()
    garbage = Garbage()
    garbage.append(garbage)
    del garbage
    gc.collect()

main.main = collect_twice
main.run_process()
"""
    assert subprocess.run([sys.executable, "-c", script]).returncode == 128 + signal.SIGTERM


def test_standard_input_into_head_ends_quietly():
    command = ["bash", "-o", "pipefail", "-c", '"$0" score exam - <in.csv | head -2', LOGITSERVE]
    Path("in.csv").write_text(MANY)
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.returncode, done.stderr, len(parse_csv(done.stdout))) == (0, "", 1)


def test_appending_to_the_input_is_rejected():
    path = Path("in.csv")
    path.write_text("mark1,mark2\n70,70\n")
    with path.open("ab") as file:
        done = subprocess.run([LOGITSERVE, "score", "exam", path], stdout=file, stderr=subprocess.PIPE, text=True)
    assert done.returncode == 2 and "is the input" in done.stderr and path.read_text() == "mark1,mark2\n70,70\n"


@pytest.mark.parametrize("name", ["out.csv", "out.parquet", "out.xlsx"])
def test_a_write_error_leaves_no_file(name, tmp_path, monkeypatch):
    """A limit on the size of files fails a write as a full disk does."""
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    Path("in.csv").write_text(MANY[:120_013].rpartition("\n")[0])
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, limits[1]))
    try:
        outcome = run_cli("score", "exam", "in.csv", "-o", name)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert outcome.status == 2 and f"Cannot write {name}" in outcome.err and list(Path().iterdir()) == [Path("in.csv")]


def test_a_scored_file_reads_back():
    cells = ["+", "-", "=1", "'quoted", "'-5", "-$5"]
    scored = score_text("=sign,mark1,mark2\n" + "".join(f"{cell},70,70\n" for cell in cells)).out
    table, rows = read_rows(scored, ["mark1"])
    assert table.header[0] == "=sign" and rows.get_column(0).to_list() == cells


def test_a_scored_files_probabilities_do_not_decide_its_thousands_separator():
    scored = score_text("income;mark1;mark2\n4.500;55,5;70\n").out
    table, rows = read_rows(scored, ["mark1"])
    assert table.decoder.decode_numbers(rows.get_column(0)).ambiguous_count == 1


def test_the_inputs_dialect_opens_in_its_authors_spreadsheet():
    content = score_body(
        "Name;Autumn;mark2\nMüller;70,0;70\nb;1;70\nc;x;70\n", dialect="input", map={"Autumn": "mark1"}
    )
    rows = list(csv.DictReader(io.StringIO(content.content.decode()), delimiter=";"))
    assert rows[0]["\ufeffName"] == "Müller" and rows[0]["probability_pass"].startswith("0,919494")
    assert rows[1]["warnings"].startswith("Autumn is outside") and rows[2]["error"].startswith('Autumn is "x"')


def test_each_batch_of_an_upload_gives_the_ids_of_its_valid_rows():
    upload = score_body("Student ID,mark1,mark2\n007,70,70\nb,x,70\n,40,40\n")
    [inference] = upload.inferences
    assert (inference.ids, upload.row_count, upload.failed_count) == (["007", None], 3, 1)
    assert inference.predictions.values.tolist() == [[70, 70], [40, 40]]


def test_each_row_gets_its_own_warnings():
    text = "4,4,4,4,4,?,4,4,4\n4,4,4,4,4,4,4,4,4\n0,4,4,4,4,?,4,4,4\n5,4,4,4,4,?,4,4,4\n"
    Path("in.csv").write_text(text)
    warnings = [row["warnings"] for row in parse_csv(run_cli("score", "tumor", "in.csv").out)]
    assert [warning.startswith("bare_nuclei is missing") for warning in warnings] == [True, False, False, True]
