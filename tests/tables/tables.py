"""Files to read, and the shortest ways to score them."""

import io
import zipfile
from pathlib import Path
from types import SimpleNamespace

import openpyxl

from logitserve.app.codecs.query import BatchOptions
from logitserve.app.codecs.tables import FileCodec
from logitserve.app.codecs.uploads import Upload
from logitserve.app.limits.capacity import Capacity
from logitserve.app.pipeline import iterate_steps
from logitserve.app.registry.loaded_model import LoadedModel
from logitserve.app.settings import Settings
from logitserve.messages import format_keywords
from logitserve.protocol import PARQUET, XLSX
from logitserve.store.versions import Store, get_bundled_directory
from logitserve.tables.limits import Limits
from logitserve.tables.options import ReadOptions
from logitserve.tables.sources import open_table
from logitserve.tables.table import RecordBatch
from tests.support.commands import run_cli
from tests.support.samples import parse_csv

CLEAN = "name,mark1,mark2\nMuñoz,70,70\nb,55.5,80\nc,91,62.25\nd,48,77\n"
CELLS = [["name", "mark1", "mark2"], ["Muñoz", 70, 70], ["b", 55.5, 80], ["c", 91, 62.25], ["d", 48, 77]]
LIMITS = Limits(max_rows=100_000, max_bytes=32 << 20)


def encode_content(content):
    return content if isinstance(content, bytes) else content.encode()


def score_content(content, *options, model="exam"):
    Path("in").write_bytes(encode_content(content))
    return run_cli("score", model, "in", *options)


def get_probabilities(outcome):
    assert outcome.status == 0, outcome.err
    return [row["probability_pass"] for row in parse_csv(outcome.out)]


def read_rows(content, expected=(), **options):
    """The table, and all of its rows as one batch."""
    with open_table(encode_content(content), ReadOptions(**options), expected) as table:
        return table, RecordBatch.concatenate(table.batches)


def score_body(content, limits=LIMITS, output_format="csv", **options):
    """Score `content` as the batch route does, in this thread."""
    loaded, inferences = LoadedModel(Store.from_directory(get_bundled_directory()).load("exam")), []
    accept = {"csv": "text/csv", "xlsx": XLSX, "parquet": PARQUET}[output_format]
    codec = FileCodec(loaded, Upload(encode_content(content), BatchOptions(**options), limits), accept, format_keywords)
    list(iterate_steps(codec, Capacity(Settings()), inferences))
    return SimpleNamespace(**vars(codec), content=codec.build_response().body, inferences=inferences)


def make_zip(members):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return file.getvalue()


def make_workbook(edit=None, **sheets):
    """`edit` may change the openpyxl workbook before it is saved."""
    book, file = openpyxl.Workbook(), io.BytesIO()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    if edit:
        edit(book)
    book.save(file)
    return file.getvalue()


def make_formatted_workbook(rows, **number_formats):
    def apply_formats(book):
        for reference, number_format in number_formats.items():
            book["marks"][reference].number_format = number_format

    return make_workbook(apply_formats, marks=rows)


def make_raw_workbook(rows_xml, shared_string=""):
    """A workbook whose sheet has exactly this XML in `sheetData`."""
    parts = {
        "xl/worksheets/sheet1.xml": f"<worksheet><sheetData>{rows_xml}</sheetData></worksheet>",
        "xl/sharedStrings.xml": f"<sst><si><t>{shared_string}</t></si></sst>",
    }
    with zipfile.ZipFile(io.BytesIO(make_workbook(marks=[]))) as template:
        return make_zip({name: template.read(name) for name in template.namelist()} | parts)
