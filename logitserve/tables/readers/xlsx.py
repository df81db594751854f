"""What calamine does not report about an .xlsx sheet: its size before it is loaded, formats and formulas."""

import posixpath
import re
import zipfile
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import lru_cache
from typing import IO
from xml.parsers import expat

from logitserve.tables.options import Limits

type Attributes = dict[str, str]
type CellRange = tuple[tuple[int, int], tuple[int, int]]  # the first cell and the last

_BUILT_IN_PERCENT_FORMATS = {"9", "10"}
_LITERAL = re.compile(r'"[^"]*"|[\\_*].|\[[^]]*]')
_DIGITS = "0123456789"


@dataclass
class SheetMetadata:
    """Cells are (row, column) pairs, counted from 0."""

    row_count: int = 0
    column_count: int = 0
    text_length: int = 0  # A shared string counts once for each cell that refers to it.
    percent_cells: list[tuple[int, int]] = field(default_factory=list)
    uncalculated_ranges: list[CellRange] = field(default_factory=list)  # An array formula has several cells.
    hidden_rows: list[int] = field(default_factory=list)


def is_percent_format(code: str) -> bool:
    """A quoted or escaped percent sign is only displayed, and does not scale the value."""
    return "%" in _LITERAL.sub("", code)


class XlsxInspector:
    def __init__(self, file: IO[bytes], limits: Limits | None) -> None:
        self._archive = zipfile.ZipFile(file)
        self._parts = {part.filename.lower().replace("\\", "/"): part for part in self._archive.infolist()}
        if "xl/workbook.xml" not in self._parts:
            raise ValueError("it is another kind of archive")
        if limits:
            limits.check_size(sum(part.file_size for part in self._archive.infolist()))
        workbook = self._collect_elements("xl/workbook.xml", "sheet", "calcPr")
        relationships = self._collect_elements("xl/_rels/workbook.xml.rels", "Relationship")
        targets = {each.get("Id"): posixpath.join("/xl", each.get("Target", "")) for _, each in relationships}
        self._sheet_paths = {
            each.get("name"): posixpath.normpath(targets[value]).lstrip("/").lower()
            for _, each in workbook
            for key, value in each.items()
            if key.endswith(":id")
        }
        # A program that cannot calculate writes 0 for each formula, and asks for a calculation on loading.
        self._has_placeholders = any(each.get("fullCalcOnLoad") in ("1", "true") for _, each in workbook)
        self._percent_styles = self._find_percent_styles()
        self._string_lengths = self._measure_shared_strings()

    def inspect_sheet(self, name: str) -> SheetMetadata:
        scanner = _SheetScanner(self._percent_styles, self._string_lengths, self._has_placeholders)
        if (path := self._sheet_paths[name]) not in self._parts:
            raise ValueError(f"the sheet {name!r} is missing")
        self._parse_part(path, scanner.start_element, scanner.texts.append)
        scanner.finish_cell()
        return scanner.metadata

    def _parse_part(
        self, path: str, on_element: Callable[[str, Attributes], object], on_text: Callable[[str], object] | None = None
    ) -> None:
        if path in self._parts:
            parser = expat.ParserCreate()
            parser.StartElementHandler, parser.CharacterDataHandler = on_element, on_text
            parser.StartDoctypeDeclHandler = _reject_doctype
            parser.buffer_text = True
            with self._archive.open(self._parts[path]) as file:
                while chunk := file.read(1 << 16):
                    parser.Parse(chunk)

    def _collect_elements(self, path: str, *tags: str) -> list[tuple[str, Attributes]]:
        elements = []

        def collect_element(name: str, attributes: Attributes) -> None:
            if (tag := _get_local_name(name)) in tags:
                elements.append((tag, attributes))

        self._parse_part(path, collect_element)
        return elements

    def _find_percent_styles(self) -> set[str]:
        formats, styles, section = set(_BUILT_IN_PERCENT_FORMATS), [], ""

        def visit_element(name: str, attributes: Attributes) -> None:
            nonlocal section
            tag = _get_local_name(name)
            if tag in ("numFmts", "cellStyleXfs", "cellXfs", "dxfs"):
                section = tag
            elif (section, tag) == ("numFmts", "numFmt") and is_percent_format(attributes.get("formatCode", "")):
                formats.add(attributes.get("numFmtId", ""))
            elif (section, tag) == ("cellXfs", "xf"):
                styles.append(attributes.get("numFmtId"))

        self._parse_part("xl/styles.xml", visit_element)
        return {str(index) for index, format_id in enumerate(styles) if format_id in formats}

    def _measure_shared_strings(self) -> list[int]:
        lengths = [0]  # The first entry takes any text before the first string.

        def visit_element(name: str, _: Attributes) -> None:
            if _get_local_name(name) == "si":
                lengths.append(0)

        def visit_text(text: str) -> None:
            lengths[-1] += len(text.encode())

        self._parse_part("xl/sharedstrings.xml", visit_element, visit_text)
        return lengths[1:]


class _SheetScanner:
    """A row or a cell without an `r` attribute follows the one before it."""

    def __init__(self, percent_styles: set[str], string_lengths: list[int], has_placeholders: bool) -> None:
        self.metadata = SheetMetadata()
        self.texts: list[str] = []  # since the start of the last child of the current cell
        self._percent_styles, self._string_lengths = percent_styles, string_lengths
        self._has_placeholders = has_placeholders
        self._row = self._column = -1
        self._cell: Attributes = {}
        self._has_value = self._has_formula = False
        self._array_end = ""

    def start_element(self, name: str, attributes: Attributes) -> None:
        tag = name if len(name) == 1 else _get_local_name(name)
        if tag == "c":
            self.finish_cell()
            self._cell = attributes
            if reference := attributes.get("r"):
                self._row, self._column = _parse_reference(reference)
            else:
                self._column += 1
        elif tag in ("v", "is"):
            self._has_value = True
            self.texts.clear()
        elif tag == "f":
            self._has_formula = True
            self._array_end = attributes.get("ref", "").partition(":")[2] if attributes.get("t") == "array" else ""
        elif tag == "row":
            self.finish_cell()
            self._row, self._column = int(attributes.get("r", self._row + 2)) - 1, -1
            if attributes.get("hidden") in ("1", "true"):
                self.metadata.hidden_rows.append(self._row)
        elif tag not in ("t", "r"):
            self.finish_cell()

    def finish_cell(self) -> None:
        if not (self._has_value or self._has_formula):
            return
        metadata, cell = self.metadata, self._cell
        if self._row >= metadata.row_count:
            metadata.row_count = self._row + 1
        if self._column >= metadata.column_count:
            metadata.column_count = self._column + 1
        if cell.get("t") == "s":
            index = "".join(self.texts).strip()
            metadata.text_length += self._string_lengths[int(index) if index.isdecimal() else 0]
        elif self._has_formula and self._is_uncalculated():
            first = self._row, self._column
            metadata.uncalculated_ranges.append(
                (first, _parse_reference(self._array_end) if self._array_end else first)
            )
        elif self._percent_styles and cell.get("s", "0") in self._percent_styles:
            metadata.percent_cells.append((self._row, self._column))
        self._has_value = self._has_formula = False

    def _is_uncalculated(self) -> bool:
        result = "".join(self.texts).strip() if self._has_value else None
        if result == "" and self._cell.get("t") == "str":
            return False
        return not result or (result == "0" and self._has_placeholders)


def _get_local_name(name: str) -> str:
    return name.rpartition(":")[2]


def _parse_reference(reference: str) -> tuple[int, int]:
    letters = reference.rstrip(_DIGITS)
    return int(reference[len(letters) :]) - 1, _parse_column(letters)


@lru_cache(maxsize=1024)
def _parse_column(letters: str) -> int:
    """A is 0, and AA is 26."""
    if len(letters) > 3:
        raise ValueError("a cell is beyond the last column")
    number = 0
    for letter in letters.upper():
        number = 26 * number + ord(letter) - ord("A") + 1
    return number - 1


def _reject_doctype(*_: object) -> None:
    raise ValueError("it declares a document type")
