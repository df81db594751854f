"""Which column holds which feature. Names decide; position counts only where it can mean one thing."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from logitserve.exceptions import InputError
from logitserve.messages import Message, MessageLike, Option, OptionFormatter, format_keywords
from logitserve.model.features import Booleans, Feature, Floats, Number
from logitserve.model.ids import find_id_column, is_id_name
from logitserve.model.names import format_list, normalize_level, normalize_name, truncate_text
from logitserve.model.validation import Validator, find_invalid_values
from logitserve.scoring.percentages import resolve_percentages
from logitserve.scoring.suggestions import suggest_columns
from logitserve.tables.cells import factorize_column, make_null_text
from logitserve.tables.decoder import MISSING_NUMBERS, Decoder
from logitserve.tables.table import RecordBatch, Table

type Spellings = Sequence[Sequence[str]]

_MAX_ERRORS_PER_ROW = 20
_COMPUTED_LABEL = re.compile(r"(np\.)?((log\d*|log1p|ln|sqrt)[(_]|(exp|scale|poly|[nb]s|I)\()")  # sqrt(dose), log_dose


@dataclass(frozen=True)
class Layout:
    """The table's column names, and the column of each feature: None for one that the option `absent` names."""

    names: list[str]
    columns: list[int | None]
    features: Sequence[Feature]
    decoder: Decoder
    header: list[str]
    displays_header: bool = False

    @property
    def display_names(self) -> list[str]:
        """What messages call each feature: its own name or, with `displays_header`, that of its column."""
        headers = ("" if index is None or not self.displays_header else self.header[index] for index in self.columns)
        return [truncate_text(h.strip()) or feature.name for h, feature in zip(headers, self.features, strict=True)]

    @cached_property
    def number_columns(self) -> set[int]:
        """The columns in which a valid cell is a plain number, or a standard spelling of a missing value."""
        pairs = () if self.decoder.missing else zip(self.columns, self.features, strict=True)
        return {i for i, f in pairs if i is not None and isinstance(f, Number) and not f.unit and not f.missing}

    def decode_values(self, batch: RecordBatch) -> Floats:
        """Rows × features, for the validator. It rejects a row that did not parse, whose values are infinite."""
        decoded = np.empty((len(self.features), len(batch)))
        for row, feature, index in zip(decoded, self.features, self.columns, strict=True):
            row[:] = np.nan if index is None else self.decoder.decode_feature(feature, batch.get_column(index))
        if batch.parse_errors is not None:
            decoded[:, batch.parse_errors.is_not_null().to_numpy()] = np.inf
        return decoded.T

    def find_id_index(self, id_columns: Sequence[str]) -> int | None:
        """The column of row ids, among those that hold no feature. `id_columns` are the model's."""
        candidates = [index for index in range(len(self.names)) if index not in self.columns]
        return find_id_column(self.names, candidates, [*id_columns, "id"])

    def read_values(
        self, batch: RecordBatch, format_options: OptionFormatter = format_keywords
    ) -> tuple[Floats, pl.Series]:
        return self.validate_values(batch, self.decode_values(batch), format_options)

    def validate_values(
        self, batch: RecordBatch, decoded: Floats, format_options: OptionFormatter
    ) -> tuple[Floats, pl.Series]:
        """The validated values, and for each row why it cannot be scored: null if it can."""
        values, invalid = Validator(self.features).validate(decoded)
        if batch.parse_errors is not None:
            invalid[batch.parse_errors.is_not_null().to_numpy()] = False
        if not invalid.any():
            return values, batch.errors
        return values, batch.errors.fill_null(self._describe_rows(batch, values, invalid, format_options))

    def _describe_rows(
        self, batch: RecordBatch, values: Floats, invalid: Booleans, format_options: OptionFormatter
    ) -> pl.Series:
        counts = np.zeros(len(batch), np.intp)
        parts, names = [], self.display_names
        for position in np.flatnonzero(invalid.any(axis=0)).tolist():
            counts += invalid[:, position]
            rows, index = np.flatnonzero(invalid[:, position] & (counts <= _MAX_ERRORS_PER_ROW)), self.columns[position]
            if len(rows) and index is not None:
                cells, name = batch.get_column(index).gather(rows), names[position]
                feature = self.features[position]
                messages = self.decoder.describe_errors(feature, cells, values[rows, position], format_options, name)
                parts.append(make_null_text(len(batch)).scatter(rows, messages).alias(str(position)))
        joined = pl.concat_str(pl.all(), separator=" ", ignore_nulls=True)
        return pl.DataFrame(parts).select(pl.when(pl.Series(counts > 0)).then(joined)).to_series()


def list_expected_names(features: Sequence[Feature]) -> list[str]:
    """What a header may call the features."""
    return [name for feature in features for name in feature.aliases]


def match_columns(table: Table, features: Sequence[Feature], target: str, spellings: Spellings) -> Layout:
    """Find every feature, by its name or else its label. A table with no header gets the names of its layout."""
    absent = _find_absent(table, features)
    present = [feature for feature in features if feature.name not in absent]
    if table.names is None:
        table.names = table.header = _infer_names(table, present, target, spellings)
        if table.names is None:
            fields = [feature.name for feature in present]
            raise table.make_error(
                t"{table.source} has no header row, and it is not clear which of its {table.column_count} columns are "
                t"{format_list(fields, 40)}. Name every column, in order, with {Option('columns', 'a,b,c')}.",
                "no_header",
                column_count=table.column_count,
                fields=fields,
                first_row=[factorize_column(column.head(1))[0][0] for column in table.head.frame if len(column)],
            )
        table.notes.append(f"No header row, so the columns are read as: {', '.join(table.names)}.")
    columns = {feature.name: index for feature in present if (index := table.find_column(feature.name)) is not None}
    for feature, alias in ((each, alias) for each in present for alias in each.aliases[1:]):
        if feature.name not in columns and (index := table.find_column(alias)) not in (None, *columns.values()):
            assert index is not None
            columns[feature.name] = index
    if len(columns) < len(present):
        raise _make_mismatch_error(table, present, columns, target, spellings)
    indices = [columns.get(feature.name) for feature in features]
    return Layout(
        table.names, indices, features, resolve_percentages(table, features, columns), table.header or table.names
    )


def collect_label_keys(column: pl.Series) -> set[str]:
    return set(map(normalize_level, factorize_column(column)[0])) - set(MISSING_NUMBERS)


def holds_labels(column: pl.Series, spellings: Spellings) -> bool:
    keys = collect_label_keys(column)
    return bool(keys) and any(keys <= set(map(normalize_level, spelling)) for spelling in spellings)


def _find_absent(table: Table, features: Sequence[Feature]) -> set[str]:
    if not table.absent:
        return set()
    nullable = {normalize_name(feature.name): feature.name for feature in features if feature.nullable}
    for name in table.absent:
        if normalize_name(name) not in nullable:
            known = format_list(list(nullable.values()), 40) or "none"
            raise InputError(t"{Option('absent', name)} names no nullable field. The nullable fields are: {known}.")
    return {nullable[normalize_name(name)] for name in table.absent}


def _infer_names(table: Table, features: Sequence[Feature], target: str, spellings: Spellings) -> list[str] | None:
    """The features in order, perhaps after an id, perhaps before a label; None if that is not certain."""
    rows = table.head.filter(table.head.errors.is_null())
    names, spare_count = [feature.name for feature in features], table.column_count - len(features)
    if not len(rows) or not features or not 0 <= spare_count <= 2:
        return None
    first, last = table.decoder.decode_feature(features[0], rows.get_column(0)), rows.get_column(-1)
    has_id = find_invalid_values(features[0], first[~np.isnan(first)]).sum() > len(first) / 2
    counts_rows = len(first) > 2 and bool(np.isfinite(first).all() and (np.diff(first) == 1).all())
    has_label = holds_labels(last, spellings)
    # A last feature that happens to hold one label spelling (all 1s), or is itself 0/1, is no label.
    may_be_feature = len(collect_label_keys(last)) == 1 or _is_binary(features[-1])
    if spare_count == 0 and not has_id and (may_be_feature or not has_label):
        return names
    if spare_count == 1 and has_id and (may_be_feature or not has_label):
        return ["id", *names]
    if spare_count == 1 and has_label and not has_id and not (counts_rows and may_be_feature):
        return [*names, target]
    if spare_count == 2 and has_id and has_label:
        return ["id", *names, target]
    return None


def _is_binary(feature: Feature) -> bool:
    return feature.seen_range == (0, 1)


def _make_mismatch_error(
    table: Table, features: Sequence[Feature], matched: dict[str, int], target: str, spellings: Spellings
) -> InputError:
    header = [name.strip() for name in table.header or []]
    unmatched = [feature for feature in features if feature.name not in matched]
    computed = [feature for feature in unmatched if _COMPUTED_LABEL.match(feature.label)]
    missing = [feature for feature in unmatched if feature not in computed]  # Only these may be raw columns.
    spare = {
        index: name
        for index, name in enumerate(header)
        if name and index not in matched.values() and normalize_name(name) != normalize_name(target)
    }

    def holds_feature(index: int, feature: Feature) -> bool:
        values = table.decoder.decode_feature(feature, table.head.get_column(index).head(100))
        return bool(find_invalid_values(feature, values[~np.isnan(values)]).sum() <= len(values) / 2)

    pairs = suggest_columns(missing, {i: name for i, name in spare.items() if not is_id_name(name)}, holds_feature)
    advice = "If these are the right columns, pass"
    if len(pairs) < len(missing) and (names := _infer_names(table, features, target, spellings)):
        positions = {feature.name: names.index(feature.name) for feature in features}
        if _supports_positions(header, matched | pairs, positions) and all(positions[f.name] in spare for f in missing):
            pairs = {feature.name: positions[feature.name] for feature in missing}
            advice = "If the columns are the features in their usual order, pass"

    fields = [feature.name for feature in unmatched]
    suggested = {name: header[pairs[name]] for name in fields if name in pairs}
    pieces: list[MessageLike] = [
        f"{table.source} has no column for: {format_list(fields, 40)}. ",
        f"Its sheet {table.sheet!r} has: " if len(table.sheets) > 1 else "It has: ",
        f"{format_list(table.names or [], 40)}.",
    ]
    if computed:
        pieces.append(f" First compute {format_list([each.label for each in computed])}, as a column of that name.")
    if suggested:
        pieces.append(t" {advice}: {[Option('map', f'{column}={name}') for name, column in suggested.items()]}")
    if unresolved := [feature for feature in missing if feature.name not in pairs]:
        options = [Option("map", f"COLUMN={feature.name}") for feature in unresolved[:40]]
        pieces += ["\n" if suggested else " ", t"Name each field's column with {options}."]
        if absent := [Option("absent", feature.name) for feature in unresolved[:40] if feature.nullable]:
            pieces.append(t" If a field is not known, pass {absent}.")
    return table.make_error(
        Message(*pieces),
        "missing_columns",
        missing=fields,
        suggested=suggested,
        matched={name: header[index] for name, index in matched.items()},
        nullable=[feature.name for feature in unmatched if feature.nullable],
    )


def _supports_positions(header: list[str], pairs: dict[str, int], positions: dict[str, int]) -> bool:
    """Whether the names only count the features, as V1, V2, ... do, or most of them confirm their positions."""
    if any(positions[name] != index for name, index in pairs.items()):
        return False
    numbers = [re.findall(r"\d+", header[index]) for index in positions.values()]
    is_counted = any(numbers == [[str(start + offset)] for offset in range(len(numbers))] for start in (0, 1, 2))
    return is_counted or 2 * len(pairs) > len(positions)
