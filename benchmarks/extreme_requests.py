"""Requests within the limits of size that cost the most memory or time."""

import gzip
import io
import zipfile
from collections.abc import Iterator

import polars as pl

from benchmarks.extreme_models import list_field_names
from benchmarks.load import Workload
from benchmarks.workloads import make_array_workload, make_csv_workload, make_tensor_workload, serialize_json
from benchmarks.workspace import FIELDS
from logitserve.protocol import PARQUET, XLSX

BATCH = "/predict/tumor/batch"
EMPTY_ROWS = Workload(BATCH, [b"[" + b"{}," * 99_999 + b"{}]"])

_MAIN = 'xmlns="http://schemas.openxmlformats.org/spreadsheetml/2006/main"'
_RELATIONSHIPS = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"
_PACKAGE = 'xmlns="http://schemas.openxmlformats.org/package/2006/relationships"'


def iterate_json_requests() -> Iterator[tuple[str, Workload]]:
    rows = make_array_workload(BATCH, 100_000)
    yield "100,000 JSON rows", rows
    yield "the same, with `explain`", Workload(f"{BATCH}?explain=true", rows.bodies)
    yield "the same, every value invalid", Workload(BATCH, [rows.bodies[0].replace(b'":', b'":-')])
    yield "100,000 × `{}`", EMPTY_ROWS
    yield "30 MB of `[],`", Workload(BATCH, [b"[" + b"[]," * 10_000_000 + b"[]]"])
    yield (
        "1 MB of gzip that holds 1 GB",
        Workload(BATCH, [gzip.compress(b" " * 10**7) * 100], {"Content-Encoding": "gzip"}),
    )
    unknown = [{f"unknown_{row}_{index}": 1 for index in range(500)} for row in range(2000)]
    yield "500 fields: 2,000 rows of unknown names", Workload("/predict/wide/batch", [serialize_json(unknown)])
    row = dict.fromkeys(list_field_names(2), 1)
    yield "100 classes: 1,200 rows", Workload("/predict/classes/batch", [serialize_json([row] * 1200)])
    yield "100 classes: 100,000 rows", Workload("/predict/classes/batch", [serialize_json([row] * 100_000)])
    yield "a 100,000-row JSON tensor", make_tensor_workload(100_000)
    tensor = {"name": "x", "datatype": "FP64", "shape": [16_000, 500], "data": [9] * 8_000_000}
    yield (
        "a tensor of 8 million out-of-range values",
        Workload("/v2/models/wide/infer", [serialize_json({"inputs": [tensor]})]),
    )
    yield "100,000 rows to `/invocations`", make_instances(100_000)
    yield "6 MB of arrays to `/invocations`", make_instances(314_000)


def make_instances(row_count: int) -> Workload:
    return Workload("/invocations", [serialize_json({"instances": [[1] * len(FIELDS)] * row_count})])


def iterate_file_requests() -> Iterator[tuple[str, Workload]]:
    header = ",".join(FIELDS).encode()
    yield "100,000 CSV rows", make_csv_workload(BATCH, 100_000)
    yield "the same, every value invalid", _make_upload(header + b"\nx,x,x,x,x,x,x,x,x" * 100_000)
    payload = Workload("/invocations", [b"1,1,1,1,1,1,1,1,1\n" * 349_000], {"Content-Type": "text/csv"})
    yield "6 MB of CSV to `/invocations`", payload
    yield "30 MB of CSV rows", _make_upload(header + b"\n1,1,1,1,1,1,1,1,1" * 1_700_000)
    yield "30 MB of empty lines", _make_upload(header + b"\n" * 30_000_000)
    yield "32 lines of a million commas", _make_upload((b"," * 1_000_000 + b"\n") * 32)
    extra = "".join(f",c{index}" for index in range(4991)).encode()
    yield "5,000 columns and short rows", _make_upload(header + extra + b"\n1,1,1" * 100_000)
    table = pl.select(pl.repeat("x" * 30_000, 100_000, dtype=pl.Categorical).alias("note"), **dict.fromkeys(FIELDS, 1))
    table.write_parquet(parquet := io.BytesIO())
    yield "Parquet: 100,000 rows share a long string", _make_upload(parquet.getvalue(), PARQUET)
    table = pl.select(**dict.fromkeys([*FIELDS, *map(str, range(70))], pl.repeat(1.0, 100_000)))
    table.write_parquet(parquet := io.BytesIO())
    yield "Parquet: 100,000 rows of 79 constant columns", _make_upload(parquet.getvalue(), PARQUET)

    names = "".join(f'<c t="inlineStr"><is><t>{name}</t></is></c>' for name in [*FIELDS, "note"])
    row = "<row>" + "<c><v>1</v></c>" * 9 + '<c t="s"><v>0</v></c></row>'
    yield (
        "workbook: 20,000 rows share a long string",
        _make_workbook([f"<row>{names}</row>{row * 20_000}"], "x" * 32_000),
    )
    dense = "<row>" + "<c><v>1</v></c>" * 20 + "</row>"
    header_row = "<row>" + names + '<c t="s"><v>0</v></c>' * 10 + "</row>"
    yield "workbook: 100,000 rows of 20 numbers", _make_workbook([header_row + dense * 100_000])
    distant = '<row r="500000"><c r="A500000"><v>1</v></c></row><row><c r="T1"><v>1</v></c></row>'
    yield "workbook: a span of 10 million cells", _make_workbook([f"<row>{names}</row>{distant}"])
    far = '<row r="1048576">' + "<c/>" * 200 + "<c><v>1</v></c></row>"
    yield "workbook: a far cell with no address", _make_workbook([f"<row>{names}</row>{far}"])
    corners = '<row r="1"><c r="A1"><v>1</v></c></row><row r="50"><c r="XFD50"><v>1</v></c></row>'
    yield "workbook: 40 sheets with a cell at XFD50", _make_workbook([corners] * 40)


def _make_upload(body: bytes, media_type: str = "text/csv") -> Workload:
    return Workload(BATCH, [body], {"Content-Type": media_type})


def _make_workbook(sheets: list[str], shared_string: str = "x") -> Workload:
    """`sheets` has the XML of each sheet's rows. No spreadsheet library writes cells without addresses."""

    def format_relation(name: str, relation_type: str, target: str) -> str:
        return f'<Relationship Id="{name}" Type="{_RELATIONSHIPS}/{relation_type}" Target="{target}"/>'

    numbers = range(1, len(sheets) + 1)
    entries = "".join(f'<sheet name="s{n}" sheetId="{n}" r:id="r{n}"/>' for n in numbers)
    relations = "".join(format_relation(f"r{n}", "worksheet", f"worksheets/sheet{n}.xml") for n in numbers)
    relations += format_relation("strings", "sharedStrings", "sharedStrings.xml")
    root_relation = format_relation("r", "officeDocument", "xl/workbook.xml")
    parts = {
        "_rels/.rels": f"<Relationships {_PACKAGE}>{root_relation}</Relationships>",
        "xl/workbook.xml": f'<workbook {_MAIN} xmlns:r="{_RELATIONSHIPS}"><sheets>{entries}</sheets></workbook>',
        "xl/_rels/workbook.xml.rels": f"<Relationships {_PACKAGE}>{relations}</Relationships>",
        "xl/sharedStrings.xml": f"<sst {_MAIN}><si><t>{shared_string}</t></si></sst>",
    }
    for number, rows in zip(numbers, sheets, strict=True):
        parts[f"xl/worksheets/sheet{number}.xml"] = f"<worksheet {_MAIN}><sheetData>{rows}</sheetData></worksheet>"
    with zipfile.ZipFile(file := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in parts.items():
            archive.writestr(name, content)
    return _make_upload(file.getvalue(), XLSX)
