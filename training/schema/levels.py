"""The levels of a category: which spellings are one level, and which levels are too rare to store."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from logitserve.messages import MessageLike, Option
from logitserve.model.features import Category, Feature, Integers
from logitserve.model.names import format_row_count, normalize_level, to_snake_case
from logitserve.tables.decoder import MISSING_NUMBERS, MISSING_TEXT, format_text
from logitserve.tables.labels import merge_spellings, sort_levels
from logitserve.tables.table import RecordBatch, Table
from logitserve.training.data.sampling import NO_GROUP
from logitserve.training.schema import patterns
from logitserve.training.schema.options import ColumnConfig
from logitserve.training.schema.row_decoder import RowDecoder

MIN_LEVEL_ROWS = 5  # and as many ids

_MAX_SMALL_LEVEL_COUNT = 20
_REGIONS = {"eu", "emea", "apac", "latam", "as", "us", "za"}
_BOOLEAN_WORDS = {"true", "false", "yes", "no", "0", "1"}
_GENOTYPE = re.compile(r"(([a-z])[/|]?\2[ /]?)+")


def count_levels(table: Table, rows: RowDecoder, indices: Sequence[int]) -> dict[int, pl.DataFrame]:
    """For each of the columns `indices`, a row for each `text` and `label`, with its `count` and its first few ids."""
    count = partial(_count_batch_levels, rows, indices)
    return table.batches.reduce(count, _add_counts, description="Counting levels", uses_threads=True) if indices else {}


def _count_batch_levels(rows: RowDecoder, indices: Sequence[int], records: RecordBatch) -> dict[int, pl.DataFrame]:
    batch = rows.decode(records := rows.select_records(records))
    cells = pl.DataFrame({"label": batch.labels, "group": batch.groups})
    cells = cells.with_columns(count=1 if batch.counts is None else pl.Series(batch.counts))
    count, has_id = pl.col("count").cast(pl.Int64), pl.col("group") != NO_GROUP
    groups = pl.col("group").filter(has_id).unique().head(MIN_LEVEL_ROWS)
    return {
        index: cells.with_columns(text=format_text(records.get_column(index)))
        .group_by("text", "label")
        .agg(count.sum(), anonymous=count.filter(~has_id).sum(), groups=groups)
        for index in indices
    }


def _add_counts(first: Mapping[int, pl.DataFrame], second: Mapping[int, pl.DataFrame]) -> dict[int, pl.DataFrame]:
    return {index: _aggregate_counts(pl.concat([first[index], second[index]]), "text", "label") for index in first}


def _aggregate_counts(frame: pl.DataFrame, *keys: str) -> pl.DataFrame:
    groups = pl.col("groups").explode().drop_nulls().unique().head(MIN_LEVEL_ROWS)
    return frame.group_by(keys).agg(pl.col("count", "anonymous").sum(), groups)


def list_missing_spellings(texts: Collection[str], missing: Iterable[str]) -> set[str]:
    """The normalised spellings of a missing value. Among region codes, NA is North America or Namibia."""
    has_regions = any(text.strip().isupper() and normalize_level(text) in _REGIONS for text in texts)
    return {*(MISSING_TEXT if has_regions else MISSING_NUMBERS), *missing}


def build_category(
    label: str, counts: pl.DataFrame, config: ColumnConfig, previous: Feature | None, /, **keys: Any
) -> tuple[Category | None, MessageLike]:
    """As `build_feature`. `previous` is the served version's feature, and `keys` are further attributes."""
    missing, keep_rare = keys.pop("missing"), config.keep_rare_levels
    frame = counts.with_columns(pl.col("text").str.strip_chars())
    spellings = list_missing_spellings(frame["text"].unique(), map(normalize_level, missing))
    levels = _map_texts_to_levels(frame, spellings, is_boolean=config.type == "boolean")
    table = frame.with_columns(level=pl.col("text").replace_strict(levels, default=None, return_dtype=pl.String))
    table = _aggregate_counts(table.drop_nulls("level"), "level").sort("count", "level", descending=[True, False])
    # True and false reveal nothing about anyone, however few rows hold them.
    is_boolean_word = pl.col("level").str.to_lowercase().is_in(_BOOLEAN_WORDS)
    is_common = (_count_ids() >= MIN_LEVEL_ROWS) | keep_rare | (is_boolean_word & (len(table) == 2))
    common, rare = table.filter(is_common), table.filter(~is_common)
    has_enough_rows = _has_enough_rows(label, common["count"].to_numpy(), rare["count"].to_numpy())
    if common.is_empty() or not (config.is_kept or has_enough_rows):
        return None, t"its levels mostly have too few rows or ids ({Option('category', label)} stores them all)"

    rare_id_count = _aggregate_counts(rare.with_columns(level=0), "level").select(_count_ids().sum()).item()
    is_pooled = (isinstance(previous, Category) and previous.pooled) or rare_id_count >= MIN_LEVEL_ROWS
    was_open = isinstance(previous, Category) and previous.unseen_as_missing
    names = common["level"].to_list()
    is_boolean = set(map(normalize_level, names)) == {"false", "true"} and not is_pooled
    names = [normalize_level(name) if is_boolean else name for name in names]
    # JSON has null for a missing value, but a client that reads this table may pass NA on as it is.
    na = ["NA"] if "NA" in frame["text"] and "NA" not in levels and "NA" not in missing else []
    feature = Category(
        type="boolean" if is_boolean else "category",
        missing=[*missing, *na],
        levels=sort_levels(names),
        reference=names[0],
        pooled=is_pooled,
        unseen_as_missing=not is_pooled and (was_open or len(rare) > 0),
        **keys,
    )
    has_missing = len(levels) < frame["text"].n_unique() or (len(rare) > 0 and not is_pooled)
    if feature.level_count + has_missing < 2:
        return None, "it is constant"
    outcome = "are pooled into one" if is_pooled else "count as missing"
    note = f"{label}: levels with under {MIN_LEVEL_ROWS} rows or ids are not stored, and {outcome}"
    return feature, f"{note} ({format_row_count(int(rare['count'].sum()))})." if len(rare) else ""


def _count_ids() -> pl.Expr:
    return pl.col("anonymous") + pl.col("groups").list.len()


def _has_enough_rows(label: str, common: Integers, rare: Integers) -> bool:
    """Most rows must be in stored levels. Many small levels under an unknown name may still be people."""
    if len(common) > _MAX_SMALL_LEVEL_COUNT and not patterns.KIND_NAME.fullmatch(to_snake_case(label)):
        return bool(2 * common[common >= 2 * MIN_LEVEL_ROWS].sum() >= common.sum() + rare.sum())
    return bool(common.sum() >= rare.sum())


def _map_texts_to_levels(frame: pl.DataFrame, missing: Collection[str], *, is_boolean: bool) -> dict[str, str]:
    """The level of each text that is no missing value."""
    class_count = int(frame["label"].to_numpy().max()) + 1
    variants: dict[str, dict[str, Integers]] = defaultdict(lambda: defaultdict(lambda: np.zeros(class_count, int)))
    for text, label, count in frame.select("text", "label", "count").iter_rows():
        variants[normalize_level(text)][text][label] += count
    is_boolean |= bool(variants.keys() & {"true", "false"}) and variants.keys() <= {"true", "false", "0", "1", *missing}
    levels: dict[str, str] = {}
    for key, spellings in variants.items():
        if key in missing:
            continue
        if is_boolean:
            levels |= dict.fromkeys(spellings, {"0": "false", "1": "true"}.get(key, key))
        elif _is_case_significant(key, spellings):
            levels |= {text: text for text in spellings}
        else:
            (level,) = merge_spellings({text: int(counts.sum()) for text, counts in spellings.items()}, ())
            levels |= dict.fromkeys(spellings, level)
    return levels


def _is_case_significant(key: str, spellings: Mapping[str, Integers]) -> bool:
    """Letter case separates genotypes such as AA and Aa, and short codes whose labels differ beyond chance."""
    frequent = {text: counts for text, counts in spellings.items() if counts.sum() >= MIN_LEVEL_ROWS}
    if len(frequent) < 2 or key in _BOOLEAN_WORDS or len({text.lower() for text in frequent}) > 1:
        return False
    if _GENOTYPE.fullmatch(key):
        return True
    from scipy.stats import chi2_contingency

    table = np.array(list(frequent.values()))
    return len(key) <= 3 and bool(chi2_contingency(table[:, table.any(axis=0)]).pvalue < 1e-3)
