"""Workbook output. Numbers, percentages, booleans and dates keep their types, and text never runs as a formula.

polars builds the XML of a whole column at once. A library that writes cell by cell is several times slower.
"""

import zipfile
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from itertools import chain
from typing import IO

import polars as pl

from logitserve.exceptions import LimitExceededError
from logitserve.tables.decoder import Decoder
from logitserve.tables.table import build_frame
from logitserve.tables.writers.workbook_cells import NUMBER_FORMATS, encode_cells

_MAX_ROW_COUNT = 1 << 20
_MAX_SHEET_BYTES = 2_000_000_000  # A larger member needs ZIP64, which some spreadsheets reject.
_SLICE_CELL_COUNT = 1 << 18

_SCHEMAS = "http://schemas.openxmlformats.org"
_MAIN = f'xmlns="{_SCHEMAS}/spreadsheetml/2006/main"'
_RELATIONSHIPS = f"{_SCHEMAS}/officeDocument/2006/relationships"
_MEDIA_TYPE = "application/vnd.openxmlformats-officedocument.spreadsheetml"
_DECLARATION = '<?xml version="1.0" encoding="UTF-8" standalone="yes"?>\n'
_SHEET_PATH = "xl/worksheets/sheet1.xml"


@dataclass(frozen=True)
class WorkbookWriter:
    names: list[str]
    decoder: Decoder | None  # of an input of delimited text, whose numbers are strings

    def encode_frame(self, frame: pl.DataFrame, number_columns: Collection[int]) -> pl.DataFrame:
        return build_frame(encode_cells(column, self.decoder) for column in frame)

    def write_file(self, parts: Iterable[pl.DataFrame], file: IO[bytes]) -> None:
        header = build_frame(encode_cells(pl.Series([name]), None) for name in self.names)
        with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, compresslevel=2) as archive:
            for path, xml in _build_package().items():
                archive.writestr(path, _DECLARATION + xml)
            with archive.open(_SHEET_PATH, "w") as sheet:
                sheet.write(f"{_DECLARATION}<worksheet {_MAIN}>{self._format_layout()}<sheetData>".encode())
                sheet.writelines(_serialize_rows(chain([header], parts)))
                sheet.write(b"</sheetData></worksheet>")

    def _format_layout(self) -> str:
        """The header is frozen, and each column is about as wide as its name."""
        pane = '<pane ySplit="1" topLeftCell="A2" activePane="bottomLeft" state="frozen"/>'
        columns = "".join(
            f'<col min="{number}" max="{number}" width="{min(max(len(name) + 3, 12), 40)}" customWidth="1"/>'
            for number, name in enumerate(self.names, start=1)
        )
        return f'<sheetViews><sheetView workbookViewId="0">{pane}</sheetView></sheetViews><cols>{columns}</cols>'


def _serialize_rows(parts: Iterable[pl.DataFrame]) -> Iterator[bytes]:
    row_count = byte_count = 0
    for frame in (rows for part in parts for rows in part.iter_slices(_SLICE_CELL_COUNT // part.width)):
        numbers = pl.int_range(row_count + 1, row_count + 1 + len(frame), eager=True).cast(pl.String)
        cells = (
            pl.concat_str(pl.lit(f'<c r="{_format_column_letters(index)}'), "number", pl.lit('"'), pl.nth(index))
            for index in range(frame.width)
        )
        row = pl.concat_str(pl.lit('<row r="'), "number", pl.lit('">'), *cells, pl.lit("</row>"), ignore_nulls=True)
        xml = frame.with_columns(number=numbers).select(row.str.join().cast(pl.Binary)).item()
        row_count, byte_count = row_count + len(frame), byte_count + len(xml)
        if row_count > _MAX_ROW_COUNT or byte_count > _MAX_SHEET_BYTES:
            raise LimitExceededError(
                f"A workbook holds only {_MAX_ROW_COUNT:,} rows, and 2 GB uncompressed. Write CSV instead."
            )
        yield xml


def _format_column_letters(index: int) -> str:
    """0 is A, and 26 is AA."""
    return (_format_column_letters(index // 26 - 1) if index >= 26 else "") + chr(ord("A") + index % 26)


def _build_package() -> dict[str, str]:
    """Return the XML of each part but the sheet, by its path."""
    types = {"xl/workbook.xml": "sheet.main", _SHEET_PATH: "worksheet", "xl/styles.xml": "styles"}
    overrides = "".join(f'<Override PartName="/{p}" ContentType="{_MEDIA_TYPE}.{t}+xml"/>' for p, t in types.items())
    default = '<Default Extension="rels" ContentType="application/vnd.openxmlformats-package.relationships+xml"/>'
    sheets = '<bookViews><workbookView/></bookViews><sheets><sheet name="scored" sheetId="1" r:id="rId1"/></sheets>'
    return {
        "[Content_Types].xml": f'<Types xmlns="{_SCHEMAS}/package/2006/content-types">{default}{overrides}</Types>',
        "_rels/.rels": _format_relationships(officeDocument="xl/workbook.xml"),
        "xl/workbook.xml": f'<workbook {_MAIN} xmlns:r="{_RELATIONSHIPS}">{sheets}</workbook>',
        "xl/_rels/workbook.xml.rels": _format_relationships(worksheet="worksheets/sheet1.xml", styles="styles.xml"),
        "xl/styles.xml": _format_styles(),
    }


def _format_relationships(**targets: str) -> str:
    items = "".join(
        f'<Relationship Id="rId{number}" Type="{_RELATIONSHIPS}/{kind}" Target="{target}"/>'
        for number, (kind, target) in enumerate(targets.items(), start=1)
    )
    return f'<Relationships xmlns="{_SCHEMAS}/package/2006/relationships">{items}</Relationships>'


def _format_styles() -> str:
    """Style 0 is the default, and the others are `NUMBER_FORMATS`. Custom formats are numbered from 164."""
    codes = dict(enumerate(NUMBER_FORMATS.values(), start=164))
    formats = "".join(f'<numFmt numFmtId="{key}" formatCode="{code}"/>' for key, code in codes.items())
    shared = 'fontId="0" fillId="0" borderId="0"'
    styles = "".join(f'<xf numFmtId="{key}" {shared} xfId="0" applyNumberFormat="1"/>' for key in [0, *codes])
    return (
        f"<styleSheet {_MAIN}><numFmts>{formats}</numFmts>"
        '<fonts><font><sz val="11"/><name val="Calibri"/></font></fonts>'
        '<fills><fill><patternFill patternType="none"/></fill><fill><patternFill patternType="gray125"/></fill></fills>'
        "<borders><border><left/><right/><top/><bottom/><diagonal/></border></borders>"
        f'<cellStyleXfs><xf numFmtId="0" {shared}/></cellStyleXfs><cellXfs>{styles}</cellXfs>'
        '<cellStyles><cellStyle name="Normal" xfId="0" builtinId="0"/></cellStyles></styleSheet>'
    )
