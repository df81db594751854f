"""Decode every row once, and keep the result for the solver's passes."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from logitserve.exceptions import InputError
from logitserve.messages import MessageLike
from logitserve.model.features import Feature, Integers, Number
from logitserve.model.names import format_list
from logitserve.tables.partitions import Batches
from logitserve.tables.table import RecordBatch, Table
from logitserve.training.data import sampling
from logitserve.training.data.dataset import Batch, Dataset
from logitserve.training.data.grouping import Components, can_split, deduplicate_links, find_copied_columns, hash_values
from logitserve.training.data.totals import Totals, compute_totals
from logitserve.training.schema.row_decoder import RowDecoder


@dataclass(frozen=True)
class DecodedRows:
    totals: Totals
    sample: Batch
    batches: Batches[Batch] | None = None  # None if `sample` has every row


def decode_table(table: Table, rows: RowDecoder) -> DecodedRows:
    batches = table.batches.cache(partial(_decode_batch, rows), description="Decoding")
    totals = batches.reduce(partial(_count_batch, rows), uses_threads=True)
    if totals.row_count <= sampling.MAX_SAMPLE_ROWS:
        return DecodedRows(totals, sampling.collect_rows(batches))
    batches = sampling.separate_repeats(batches, totals.row_count)
    return DecodedRows(totals, sampling.draw_sample(batches, totals.row_count), batches)


def recount_rows(rows: RowDecoder, decoded: DecodedRows) -> DecodedRows:
    """`decoded`, with the totals of features that have gained special codes."""
    count = partial(_count_batch, rows)
    return replace(decoded, totals=count(decoded.sample) if decoded.batches is None else decoded.batches.reduce(count))


def complete_features(rows: RowDecoder, totals: Totals) -> RowDecoder:
    features = enumerate(rows.features.items())
    return replace(rows, features={index: _complete_feature(feature, totals, i) for i, (index, feature) in features})


def build_dataset(rows: RowDecoder, decoded: DecodedRows, notes: list[MessageLike]) -> Dataset:
    """The dataset, with the classes as the table spells them and no id stored."""
    totals, roles = decoded.totals, rows.roles
    features = list(rows.features.values())
    if not totals.class_counts.all():
        empty = rows.spelling[int(totals.class_counts.argmin())]
        raise InputError(f"The target {rows.names[roles.target]} has only one class: no row is {empty}.")
    notes = list(notes)
    if id_names := [rows.names[index] for index in rows.id_indices]:
        notes.append(f"Rows with the same {' or '.join(id_names)} are held out together.")
    if (columns := find_copied_columns(decoded.sample)) is not None:
        grouped = _group_copies(decoded, columns, rows.seed, has_ids=bool(id_names))
        if can_split(grouped.sample.groups):
            notes.append("The table has copies of rows. They are held out together, but each counts in the fit.")
            decoded = grouped
    target, classes = rows.names[roles.target], list(rows.spelling)
    labels = format_list([feature.label for feature in features])
    return Dataset(
        description=f"Predicts {target} ({format_list(classes)}) from: {labels}.",
        target=target,
        classes=classes,
        spellings=[classes],
        features=features,
        class_counts=totals.class_counts,
        sample=decoded.sample,
        notes=notes,
        level_counts=totals.level_counts,
        missing_counts={f.name: int(count) for f, count in zip(features, totals.missing_counts, strict=True)},
        id_columns=id_names,
        count_column=None if roles.count is None else rows.names[roles.count],
        weight_column=None if roles.weight is None else rows.names[roles.weight],
        time_column=None if roles.time is None else rows.names[roles.time],
        batches=decoded.batches,
    )


def _count_batch(rows: RowDecoder, batch: Batch) -> Totals:
    return compute_totals(list(rows.features.values()), len(rows.spelling), batch)


def _decode_batch(rows: RowDecoder, records: RecordBatch) -> Batch:
    return sampling.assign_keys(rows.decode(rows.select_records(records)), rows.seed)


def _complete_feature(feature: Feature, totals: Totals, index: int) -> Feature:
    """A feature is nullable if any row lacks it."""
    update: dict[str, object] = {"nullable": feature.nullable or bool(totals.missing_counts[index])}
    if np.isnan(totals.minima[index]):
        raise InputError(f"{feature.name} is missing in every row. Fill it in, or train a model without it.")
    if isinstance(feature, Number):
        update["training_range"] = (float(totals.minima[index]), float(totals.maxima[index]))
    return feature.model_copy(update=update)


def _group_copies(decoded: DecodedRows, columns: Integers, seed: int, *, has_ids: bool) -> DecodedRows:
    components = None
    if has_ids:
        list_links: Callable[[Batch], Integers] = partial(_link_copies, columns, seed)
        batches = decoded.batches
        links = list_links(decoded.sample) if batches is None else batches.reduce(list_links, deduplicate_links)
        components = Components.from_links(links)
    regroup = partial(_regroup_copies, columns, seed, components)
    batches = None if decoded.batches is None else decoded.batches.cache(regroup)
    return DecodedRows(decoded.totals, regroup(decoded.sample), batches)


def _link_copies(columns: Integers, seed: int, batch: Batch) -> Integers:
    return np.column_stack([hash_values(batch.values[:, columns], seed), batch.groups])


def _regroup_copies(columns: Integers, seed: int, components: Components | None, batch: Batch) -> Batch:
    links = _link_copies(columns, seed, batch)
    return replace(batch, groups=links[:, 0] if components is None else components.find_groups(links))
