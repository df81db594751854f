"""SPSS, Stata and SAS files, with their variable labels, value labels and declared missing values."""

from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal

import polars as pl
import pyreadstat

from logitserve.exceptions import InputError, UnsupportedFormatError
from logitserve.messages import Option
from logitserve.model.names import normalize_name
from logitserve.tables.cells import build_column, build_labelled_column
from logitserve.tables.limits import check_column_count
from logitserve.tables.readers.input_file import InputFile
from logitserve.tables.readers.statistical_dates import convert_dates
from logitserve.tables.table import Contents, Declaration, RecordBatch, build_frame

_FUNCTION_NAMES = {b"$F": "read_sav", b"HE": "read_xport", b"\0\0": "read_sas7bdat"}  # by the first two bytes
_PARSER_ERRORS = (pyreadstat.ReadstatError, pyreadstat.PyreadstatError, OverflowError, ValueError)


def read_file(file: InputFile) -> Contents:
    """The file is read whole, since a column is a category only if each of its values has a label."""
    if file.limits:
        raise UnsupportedFormatError(f"{file.source} is an SPSS, Stata or SAS file. Save it as CSV.")
    try:
        cells, metadata = _parse_file(file)
    except _PARSER_ERRORS as error:
        raise InputError(
            t"{file.source} cannot be read as an SPSS, Stata or SAS file: {error}. Export it as CSV or, if its text "
            t"is the cause, name the encoding, as in {Option('encoding', 'cp1252')}."
        ) from None
    names = list(cells)
    check_column_count(len(names), file.source)
    labels, columns, declarations = _select_labels(metadata.column_names_to_labels), [], {}
    for index, name in enumerate(names):
        column = build_column(cells.pop(name))
        if metadata.readstat_variable_types[name] == "float" and column.dtype == pl.Float64:
            column = column.cast(pl.Float32)  # which prints 0.1 as 0.1
        value_labels = metadata.value_labels.get(metadata.variable_to_label.get(name), {})
        column, column_type = _apply_value_labels(column, value_labels, metadata.variable_measure[name] == "nominal")
        declarations[index] = Declaration(labels.get(name), column_type)
        columns.append(column)
    frame = build_frame(columns)
    contents = Contents.from_batch(names, RecordBatch(frame, file.source, range(1, len(frame) + 1)))
    contents.declarations = declarations
    return contents


def _parse_file(file: InputFile) -> tuple[dict[str, list[Any]], Any]:
    stream = file.open_seekable()
    function_name = _FUNCTION_NAMES.get(stream.read(2), "read_dta")
    stream.seek(0)
    cells, metadata = getattr(pyreadstat, function_name)(stream, encoding=file.options.encoding, output_format="dict")
    if function_name == "read_sas7bdat" and (catalog := _find_catalog(file.path)):
        metadata.value_labels = pyreadstat.read_sas7bcat(catalog, file.options.encoding)[1].value_labels
    return {name: convert_dates(cells[name], metadata.original_variable_types[name]) for name in cells}, metadata


def _find_catalog(path: Path | None) -> Path | None:
    """SAS keeps value labels in a separate file."""
    candidates = [path.with_suffix(".sas7bcat"), path.with_name("formats.sas7bcat")] if path else []
    return next(filter(Path.is_file, candidates), None)


def _select_labels(labels: Mapping[str, str | None]) -> dict[str, str]:
    """Options and messages may name a column by its label, so a label that could mean another column is dropped."""
    keys = {name: normalize_name(label or "") for name, label in labels.items()}
    counts = Counter(key for name in labels for key in {keys[name], normalize_name(name)})
    return {name: label.strip() for name, label in labels.items() if label and keys[name] and counts[keys[name]] == 1}


def _apply_value_labels(
    column: pl.Series, value_labels: Mapping[Any, str], is_nominal: bool
) -> tuple[pl.Series, Literal["number", "category"] | None]:
    """SPSS calls many quantities nominal by default, so that counts only where most distinct values have labels."""
    is_text = column.dtype == pl.String
    if not value_labels or not (is_text or column.dtype.is_numeric()):
        return column, None
    # Stata's codes for missing values, such as .a, can have labels too.
    pairs = {code: text for code, text in value_labels.items() if isinstance(code, str) == is_text and text.strip()}
    codes = column.replace("", None) if is_text else column.cast(pl.Float64)
    keys = pl.Series(list(pairs), dtype=codes.dtype, strict=False)
    texts = codes.replace_strict(keys, pl.Series(list(pairs.values()), dtype=pl.String), default=None)
    if texts.null_count() == len(texts):  # Only the missing values have labels.
        return column, None
    if is_text:
        return texts.fill_null(codes), "category"
    unlabelled_count = codes.filter(texts.is_null()).drop_nulls().n_unique()
    is_category = not unlabelled_count or (is_nominal and unlabelled_count < texts.drop_nulls().n_unique())
    return build_labelled_column(codes, texts), "category" if is_category else "number"
