"""An .xlsx workbook. calamine reads its values, but reports neither formats, nor formulas, nor hidden rows."""

import io
import posixpath
import re
import zipfile
from collections.abc import Callable
from typing import Any
from xml.etree import ElementTree

from python_calamine import CalamineWorkbook, CellError, SheetTypeEnum, SheetVisibleEnum

from logitserve.tables.limits import Limits
from logitserve.tables.readers.sheet import UNCALCULATED, Percent, Sheet, is_percent_format

_BUILT_IN_PERCENT_FORMATS = {"9", "10"}
_TRUE = ("1", "true")
# Without a match, a sheet has no formula, hidden row or error. Each starts with a literal, for a fast search.
_ANNOTATIONS = (rb"f(?<=[<:]f)[\s>]", rb"hidden\s*=\s*.[1t]", rb"#")


class XlsxWorkbook:
    def __init__(self, content: bytes, limits: Limits | None) -> None:
        self._archive = zipfile.ZipFile(io.BytesIO(content))
        self._parts = {part.filename.lower().replace("\\", "/"): part for part in self._archive.infolist()}
        if "xl/workbook.xml" not in self._parts:
            raise ValueError("it is another kind of archive")
        if limits:
            limits.check_size(sum(part.file_size for part in self._archive.infolist()))
        self._book = CalamineWorkbook.from_filelike(io.BytesIO(content))
        sheets = [sheet for sheet in self._book.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
        self.visibility = {sheet.name: sheet.visible == SheetVisibleEnum.Visible for sheet in sheets}

    def load_sheet(self, name: str, reserve_cells: Callable[[int, int], None]) -> Sheet:
        cells = self._book.get_sheet_by_name(name, load_merged_cells=True)
        reserve_cells(*(index + 1 for index in cells.end or (0, 0)))
        rows = cells.to_python(skip_empty_area=False, preserve_errors=True, empty_as_none=True)
        sheet, xml = Sheet(rows, cells.merged_cell_ranges), self._archive.read(self._find_sheet_part(name))
        percent_styles = self._find_percent_styles()
        if percent_styles or any(re.search(pattern, xml) for pattern in _ANNOTATIONS):
            # A program that cannot calculate writes 0 for each formula, and asks for a calculation on loading.
            settings = self._find_elements("xl/workbook.xml", "{*}calcPr")
            _annotate_sheet(sheet, xml, percent_styles, any(each.get("fullCalcOnLoad") in _TRUE for each in settings))
        return sheet

    def _find_elements(self, part_name: str, path: str) -> list[ElementTree.Element]:
        part = self._parts.get(part_name)
        return ElementTree.fromstring(self._archive.read(part)).findall(path) if part else []

    def _find_sheet_part(self, name: str) -> zipfile.ZipInfo:
        sheets = {each.get("name"): each for each in self._find_elements("xl/workbook.xml", "{*}sheets/*")}
        [key] = (value for attribute, value in sheets[name].items() if attribute.endswith("}id"))
        relations = {each.get("Id"): each for each in self._find_elements("xl/_rels/workbook.xml.rels", "*")}
        return self._parts[posixpath.normpath(posixpath.join("/xl", relations[key].attrib["Target"]))[1:].lower()]

    def _find_percent_styles(self) -> set[str]:
        custom = self._find_elements("xl/styles.xml", "{*}numFmts/*")
        formats = {each.get("numFmtId") for each in custom if is_percent_format(each.get("formatCode", ""))}
        formats |= _BUILT_IN_PERCENT_FORMATS
        styles = self._find_elements("xl/styles.xml", "{*}cellXfs/*")
        return {str(index) for index, style in enumerate(styles) if style.get("numFmtId") in formats}


def _annotate_sheet(sheet: Sheet, xml: bytes, percent_styles: set[str], has_placeholders: bool) -> None:
    """A row or a cell without an `r` attribute follows the one before it."""
    row = -1
    for _, element in ElementTree.iterparse(io.BytesIO(xml)):
        if not element.tag.endswith("row"):
            continue
        row, column = int(element.get("r", row + 2)) - 1, -1
        if element.get("hidden") in _TRUE:
            sheet.hidden_rows.append(row)
        namespace = element.tag.removesuffix("row")
        for cell in element:
            row, column = _parse_reference(reference) if (reference := cell.get("r")) else (row, column + 1)
            formula = cell.find(f"{namespace}f")
            if formula is not None and _is_uncalculated(cell, cell.findtext(f"{namespace}v"), has_placeholders):
                end = formula.get("ref", "").partition(":")[2] if formula.get("t") == "array" else ""
                sheet.uncalculated_ranges.append(((row, column), _parse_reference(end) if end else (row, column)))
            elif row < len(sheet.rows) and column < len(values := sheet.rows[row]):
                values[column] = _annotate_value(values[column], cell.get("s", "0") in percent_styles)
        element.clear()
    for cells in sheet.uncalculated_ranges:
        sheet.fill_range(cells, UNCALCULATED)


def _annotate_value(value: Any, is_percent: bool) -> Any:
    """An error cell, such as #DIV/0!, is text and no missing value."""
    if isinstance(value, CellError):
        return value.value
    return Percent(value) if is_percent and type(value) in (int, float) else value


def _is_uncalculated(cell: ElementTree.Element, result: str | None, has_placeholders: bool) -> bool:
    if cell.get("t") == "inlineStr" or (result == "" and cell.get("t") == "str"):
        return False
    return not result or (result == "0" and has_placeholders)


def _parse_reference(reference: str) -> tuple[int, int]:
    """A1 is (0, 0), and AA2 is (1, 26)."""
    letters, number = reference.rstrip("0123456789"), 0
    for letter in letters.upper():
        number = 26 * number + ord(letter) - ord("A") + 1
    return int(reference[len(letters) :]) - 1, number - 1
