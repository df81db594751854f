"""A file of text gives the same predictions however it was saved, or a message that names the cause."""

import bz2
import csv
import gzip
import io
import json
import lzma
import math
import shlex
from compression import zstd

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from logitserve.exceptions import InputError
from logitserve.tables.readers import records
from tests.support.samples import parse_csv
from tests.tables.tables import (
    CELLS,
    CLEAN,
    get_probabilities,
    make_workbook,
    make_zip,
    read_rows,
    score_body,
    score_content,
)

FORMS = {
    "semicolons and decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "tabs": CLEAN.replace(",", "\t"),
    "runs of spaces": CLEAN.replace(",", "   "),
    "spaces after commas": CLEAN.replace(",", ", "),
    "full-width digits": CLEAN.replace("55.5", "５５．５"),
    "spaces before quotes": "mark1, name, mark2\n" + "".join(f'{b}, "{a}, J", {c}\n' for a, b, c in CELLS[1:]),
    "addresses on two lines": CLEAN.replace("\nb,", '\n"1, Hill Road, Flat 2\nLeeds",'),
    "BOM": CLEAN.encode("utf-8-sig"),
    "UTF-16": CLEAN.encode("utf-16"),
    "Windows-1252": CLEAN.encode("cp1252"),
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.strip(),
    "blank rows": "\n\n" + CLEAN.replace("\n", "\n,,\n\n"),
    "a title": "Marks, spring term\nmark1 is the midterm\n\n" + CLEAN,
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "trailing separators below the header": CLEAN.replace("\n", ",\n").replace("mark2,", "mark2"),
    "other spelling": CLEAN.replace("mark1,mark2", "MARK 1,Mark_2"),
    "labels as headers": CLEAN.replace("mark1,mark2", "First mark,second MARK"),
    "other order": "".join(f"{c},{a},{b}\n" for a, b, c in CELLS),
    "R's row numbers": "".join(f"{i}\t" * bool(i) + f"{a}\t{b}\t{c}\n" for i, (a, b, c) in enumerate(CELLS)),
    "R's row names": '"mark1" "mark2"\n' + "".join(f'"{a}" {b} {c}\n' for a, b, c in CELLS[1:]),
    "R's row numbers before an empty column": "mark1,mark2,name,class\n"
    + "".join(f"{i},{b},{c},{a},\n" for i, (a, b, c) in enumerate(CELLS[1:], start=1)),
    "R's unquoted row names": "mark1 mark2\n" + "".join(f"{a} {b} {c}\n" for a, b, c in CELLS[1:]),
    "R's row numbers before an id": '"id","mark1","mark2"\n'
    + "".join(f'"{2 * i}","{a}",{b},{c}\n' for i, (a, b, c) in enumerate(CELLS[1:], start=1)),
    "numpy's comment": "# " + CLEAN.replace(",", " "),
    "more title lines than rows": "Exported by: the school office\n" * 12 + CLEAN.replace(",", ";"),
    "a cell of many lines with commas": CLEAN.replace(",", ";").replace("\nb;", '\n"' + "a, b\n" * 50 + '";'),
    "invisible characters": CLEAN.replace("55.5", "\u200e55.5\u200b"),
    "JSON Lines with NaN": "".join(
        json.dumps({"name": a, "mark1": b, "mark2": c, "NaN": math.nan}) + "\n" for a, b, c in CELLS[1:]
    ),
    "zip": make_zip({"marks.csv": CLEAN, "__MACOSX/._marks.csv": "x"}),
    "gzip": gzip.compress(CLEAN.encode()),
    "bzip2": bz2.compress(CLEAN.encode()),
    "xz": lzma.compress(CLEAN.encode()),
    "zstd": zstd.compress(CLEAN.encode()),
    "workbook": make_workbook(marks=CELLS),
    "workbook with a title and notes": make_workbook(notes=[["Read me"]], marks=[["Marks"], [], *CELLS]),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_predictions(form):
    outcome = score_content(FORMS[form])
    assert get_probabilities(outcome) == get_probabilities(score_content(CLEAN)) and "Muñoz" in outcome.out


@pytest.mark.parametrize(
    "text",
    ["70,70\n55.5,80\n", "70 70 pass\n55.5 80 fail\n", "1001,70,70\n1002,55.5,80\n", "a1,70,70,1\na2,55.5,80,0\n"],
)
def test_no_header_is_read_by_position_where_that_is_certain(text):
    outcome = score_content(text)
    assert get_probabilities(outcome) == get_probabilities(score_content(CLEAN))[:2] and "mark1, mark2" in outcome.err


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("1,70,70\n2,55,80\n3,91,62\n", "--columns"),
        ("0,1\n70,70\n55,80\n", "--skip-rows 1"),
        ("1.0,2.0\n70,70\n55,80\n", "--skip-rows 1"),
        ("id,01,02\na,70,70\nb,55,80\n", "--skip-rows 1"),
        ("name,mark1,mark2\n" + "".join(f"S{i},70,70,1\n" for i in range(20)), "3 column names"),
        (make_zip({"a.csv": CLEAN, "b.csv": CLEAN}), "zip archive of 2 files"),
        ('mark1,mark2\n70,"70\n' + "55,80\n" * 30_000, "line 2: a quote"),
        ("age,mark1,mark2,class\n2,20,70,70,\n5,21,55,80,\n9,19,91,62,\n", "may be a row name"),
        ("id,mark1,mark2\n1,70,70,1\n2,55,80,0\n3,91,62,1\n", "3 column names"),
        ("first,second\n70,70\n", "no column for: mark1, mark2"),
        ("mark1,mark2,Mark 1\n70,70,60\n", "same name"),
        ('mark1,mark2\n70,"70\n55,80\n', "never closed"),
        ('name\tmark1\tmark2\n"Bo\t70\t70\nAl\t40\t40\nJo "J" Lee\t50\t55\n', "line 2: a quote"),
        ('mark1,mark2,note\n1,2,late\n3,4,"\n5,6,"', "line 3: a quote"),
        ("", "is empty"),
        (b"%PDF-1.7\n1 0 obj\n", "neither text nor"),
        ('[{"mark1": 70, "mark2": 70}]', "JSON array"),
        (gzip.compress(CLEAN.encode())[:-10], "cannot be decompressed"),
        ("фамилия,mark1,mark2\nИванова,70,70\n".encode("cp1251"), '"фамилия", pass --encoding cp1251'),
        ("mark1,mark2\n" + "7" * (3 << 20), "line of over"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 30 else "",
)
def test_an_unreadable_file_is_rejected_with_its_cause(content, cause, tmp_path):
    outcome = score_content(content, "-o", "out.csv")
    assert outcome.status == 2 and cause in outcome.err
    assert [path.name for path in tmp_path.iterdir()] == ["in"]


def test_the_suggested_map_options_work():
    renamed = CLEAN.replace("mark1,mark2", "Test 1,Test 2")
    options = shlex.split(score_content(renamed).err.partition("pass: ")[2])
    assert get_probabilities(score_content(renamed, *options)) == get_probabilities(score_content(CLEAN))


@pytest.mark.parametrize(
    ("header", "suggested"),
    [
        ("Final mark,Test 2,Test 1", {"mark1": "Test 1", "mark2": "Test 2"}),
        ("X0,X1,X2", {}),
        ("Final,Midterm,Total mark", {}),
        ("Quiz 1,Test 1,Exam 2", {"mark2": "Exam 2"}),
    ],
)
def test_a_suggestion_is_right_or_absent(header, suggested):
    with pytest.raises(InputError) as caught:
        score_body(f"{header},Address 1\n70,60,50,Leeds\n")
    [problem] = caught.value.problems
    assert problem.type == "missing_columns" and problem.context["suggested"] == suggested
    assert problem.context["found"] == [*header.split(","), "Address 1"]


def test_the_row_numbers_of_a_subset_are_row_names():
    table, rows = read_rows("age\ty\n" + "".join(f"{3 * i}\t{90 - i}\tyes\n" for i in range(1, 11)), ["y"])
    assert table.names == ["", "age", "y"] and rows.frame.row(0) == ("3", "89", "yes")


def test_two_columns_of_one_name_are_told_apart_by_number():
    text = "mark1,mark2,Mark 1\n10,70,70\n"
    with pytest.raises(InputError) as caught:
        score_body(text)
    assert caught.value.problems[0].type == "duplicate_columns" and caught.value.problems[0].context["columns"] == [
        1,
        3,
    ]
    assert get_probabilities(score_content(text, "--map", "#3=mark1")) == get_probabilities(score_content(CLEAN))[:1]


@pytest.mark.parametrize(
    ("content", "options"),
    [
        ("1,70,70\n2,55.5,80\n", ["--columns", "n,mark1,mark2"]),
        ("1,70,70\n2,80,55.5\n", ["--map", "#3=mark1", "--map", "#2=mark2"]),
        ("mark1,mark2\n9,9\nmark1,mark2\n70,70\n55.5,80\n", ["--skip-rows", 2]),
        (make_workbook(spring=CELLS[:3], autumn=CELLS), ["--sheet", "spring"]),
        ("имя,mark1,mark2\nя,70,70\nты,55.5,80\n".encode("cp1251"), ["--encoding", "cp1251"]),
        ("mark1,mark2\n70,70\n55.5,80\n".encode("utf-8-sig"), ["--encoding", "utf-8"]),
        ("mark1;mark2\n70;70\n55,500;80\n", ["--decimal", "comma"]),
    ],
    ids=["columns", "map", "skip-rows", "sheet", "encoding", "BOM", "decimal"],
)
def test_an_option_resolves_the_ambiguity(content, options):
    assert get_probabilities(score_content(content, *options)) == get_probabilities(score_content(CLEAN))[:2]


def test_what_was_inferred_is_noted():
    notes = score_body(("Marks\n" + CLEAN).encode("cp1252")).notes
    assert list(map(str, notes)) == ["Skipped the title above line 2.", "Read the text as cp1252."]


def test_utf8_is_read_after_megabytes_of_ascii():
    _, rows = read_rows("name,note\n" + f"Jo,{'x' * 100}\n" * 50_000 + "José,y\n")
    assert rows.get_column(0)[-1] == "José"


def test_a_codec_that_gives_lone_surrogates_is_an_input_error():
    with pytest.raises(InputError, match="not utf-7 text"):
        score_body("name,mark1,mark2\n+2AA-,70,70\n", encoding="utf-7")


def test_with_no_header_a_first_row_of_missing_values_is_a_row_and_a_title_is_none():
    rows = parse_csv(score_content("S1,,\nS2,70,70\nS3,40,50\nS4,66,55\n").out)
    assert [(row["id"], bool(row["error"])) for row in rows[:2]] == [("S1", True), ("S2", False)]
    assert get_probabilities(score_content("Marks,\n70,70\n55.5,80\n")) == get_probabilities(score_content(CLEAN))[:2]


@pytest.mark.parametrize("spelling", ["", "?", "NA", "n/a", "NaN", "null", "0", "unknown"])
def test_each_spelling_of_a_missing_value(spelling):
    options = ["--missing", spelling] if spelling in ("0", "unknown") else []
    [row] = parse_csv(score_content(f"4,4,4,4,4,{spelling},4,4,4\n", *options, model="tumor").out)
    assert float(row["probability_malignant"]) == pytest.approx(0.7418, abs=1e-4) and "missing" in row["warnings"]


def test_only_a_nullable_field_may_be_absent():
    [row] = parse_csv(score_content("4,4,4,4,4,4,4,4\n", "--absent", "bare_nuclei", model="tumor").out)
    assert float(row["probability_malignant"]) == pytest.approx(0.7418, abs=1e-4)
    assert "no nullable field" in score_content("mark1\n70\n", "--absent", "mark2").err


def test_line_numbers_are_the_files_own(monkeypatch):
    monkeypatch.setattr(records, "_MAX_CHUNK_LENGTH", 8)
    monkeypatch.setattr("logitserve.tables.readers.delimited._HEAD_LENGTH", 30)
    text = "skipped\nTitle\n\na,b\n" + '1,"x, or\r\ny\n\nz"\n\n2,w\n' * 20
    _, rows = read_rows(text, ["a"], skip_rows=1)
    assert rows.lines.to_list() == [start + offset for start in range(5, 125, 6) for offset in (0, 5)]


@given(st.lists(st.text('ab é,;"\n\t007', max_size=8), min_size=3, max_size=8), st.sampled_from(",;\t"))
def test_other_columns_come_back_as_typed(notes, delimiter):
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter).writerows([["mark1", "note", "mark2"], *([70, n, 70] for n in notes)])
    assert [row["note"] for row in parse_csv(score_body(text.getvalue()).content.decode())] == notes


@settings(max_examples=150)
@given(
    st.lists(
        st.lists(
            st.sampled_from(["", "x", " ", '"', '""', '"y"', '"u,v"', 'x"', '"a"b', ",", "\r", "\ufeff"]),
            min_size=2,
            max_size=2,
        ),
        min_size=1,
        max_size=4,
    )
)
def test_polars_parses_a_chunk_as_the_csv_module_does_or_not_at_all(rows):
    """Each pair of fragments is one line, so the text is nearly regular."""
    text = "".join(f"{first},{second}\n" for first, second in rows)
    results = []
    for length in (0, len(text) + 1):
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(records, "_SHORT_CHUNK_LENGTH", length)
            reader = records.TextReader.open(io.BytesIO(text.encode()), "in", "utf-8")
            try:
                batches = records.RecordParser("in", ",", 2).parse_stream(reader, 1)
                batch = records.RecordBatch.concatenate(batches)
                results.append((batch.frame.fill_null("").rows(), list(batch.lines), list(batch.errors)))
            except InputError as error:
                results.append(str(error))
    assert results[0] == results[1]
