"""An .xlsx workbook. calamine reads its values, but reports neither formats, nor formulas, nor hidden rows."""

import io
import posixpath
import re
import zipfile
from collections.abc import Callable
from functools import lru_cache
from string import ascii_letters, digits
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
        patterns = [*_ANNOTATIONS, *(rb"""s=["']%d["']""" % int(style) for style in percent_styles)]
        if "0" in percent_styles or any(re.search(pattern, xml) for pattern in patterns):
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
        first_reference = element[0].get("r", "") if len(element) else ""
        row, column = int(element.get("r") or first_reference.lstrip(ascii_letters) or row + 2) - 1, -1
        if element.get("hidden") in _TRUE:
            sheet.hidden_rows.append(row)
        formula_tag, value_tag = (element.tag.removesuffix("row") + name for name in "fv")
        values = sheet.rows[row] if row < len(sheet.rows) else []
        for cell in element:
            column = _parse_column(reference.rstrip(digits)) if (reference := cell.get("r")) else column + 1
            formula = cell.find(formula_tag)
            if formula is not None and _is_uncalculated(cell, cell.findtext(value_tag), has_placeholders):
                end = formula.get("ref", "").partition(":")[2] if formula.get("t") == "array" else ""
                last = (int(end.lstrip(ascii_letters)) - 1, _parse_column(end.rstrip(digits))) if end else (row, column)
                sheet.uncalculated_ranges.append(((row, column), last))
            elif column >= len(values):
                continue
            elif type(value := values[column]) is CellError:  # such as #DIV/0!, which is text and no missing value
                values[column] = value.value
            elif cell.get("s", "0") in percent_styles and type(value) in (int, float):
                values[column] = Percent(value)
        element.clear()
    for cells in sheet.uncalculated_ranges:
        sheet.fill_range(cells, UNCALCULATED)


def _is_uncalculated(cell: ElementTree.Element, result: str | None, has_placeholders: bool) -> bool:
    if cell.get("t") == "inlineStr" or (result == "" and cell.get("t") == "str"):
        return False
    return not result or (result == "0" and has_placeholders)


@lru_cache(maxsize=1 << 14)
def _parse_column(letters: str) -> int:
    """A is 0, and AA is 26."""
    number = 0
    for letter in letters.upper():
        number = 26 * number + ord(letter) - ord("A") + 1
    return number - 1
