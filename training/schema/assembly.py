"""Decode every row once, and keep the result for the solver's passes."""

from dataclasses import replace
from functools import partial

import numpy as np

from logitserve.exceptions import InputError
from logitserve.model.features import Feature, Integers, Number
from logitserve.model.names import format_list
from logitserve.tables.partitions import Batches
from logitserve.tables.table import RecordBatch, Table
from logitserve.training.data import sampling
from logitserve.training.data.dataset import Batch, Dataset
from logitserve.training.data.grouping import Components, can_split, deduplicate_links, find_copied_columns, hash_values
from logitserve.training.data.totals import Totals, compute_totals
from logitserve.training.schema.row_decoder import RowDecoder


def decode_table(table: Table, rows: RowDecoder) -> tuple[Batch, Batches[Batch] | None]:
    """The `sample` and the `batches` of a `Dataset`."""
    batches = table.batches.cache(partial(_decode_batch, rows), description="Decoding")
    if (row_count := batches.reduce(len)) <= sampling.MAX_SAMPLE_ROWS:
        return sampling.collect_rows(batches), None
    batches = sampling.separate_repeats(batches, row_count)
    return sampling.draw_sample(batches, row_count), batches


def build_dataset(rows: RowDecoder, sample: Batch, batches: Batches[Batch] | None) -> tuple[Dataset, Totals]:
    """The dataset, with the classes as the table spells them and no id stored."""
    count = partial(compute_totals, list(rows.features.values()), len(rows.spelling))
    totals = count(sample) if batches is None else batches.reduce(count, uses_threads=True)
    features = [_complete_feature(feature, totals, i) for i, feature in enumerate(rows.features.values())]
    target, classes, roles = rows.names[rows.roles.target], list(rows.spelling), rows.roles
    if not totals.class_counts.all():
        raise InputError(f"The target {target} has only one class: no row is {classes[totals.class_counts.argmin()]}.")
    id_names = [rows.names[index] for index in rows.id_indices]
    dataset = Dataset(
        description=f"Predicts {target} ({format_list(classes)}) from: {format_list([f.label for f in features])}.",
        target=target,
        classes=classes,
        spellings=[classes],
        features=features,
        class_counts=totals.class_counts,
        sample=sample,
        notes=[f"Rows with the same {' or '.join(id_names)} are held out together."] if id_names else [],
        level_counts=totals.level_counts,
        missing_counts={f.name: int(count) for f, count in zip(features, totals.missing_counts, strict=True)},
        id_columns=id_names,
        count_column=None if roles.count is None else rows.names[roles.count],
        weight_column=None if roles.weight is None else rows.names[roles.weight],
        time_column=None if roles.time is None else rows.names[roles.time],
        batches=batches,
    )
    return dataset, totals


def group_copies(dataset: Dataset, seed: int) -> Dataset:
    """`dataset`, in which the copies of a row share a group, if that leaves enough groups."""
    if (columns := find_copied_columns(dataset.sample)) is None:
        return dataset
    link = partial(_link_copies, columns, seed)
    components = Components.from_links(dataset.reduce(link, deduplicate_links)) if dataset.id_columns else None
    regroup = partial(_regroup_copies, link, components)
    if not can_split((sample := regroup(dataset.sample)).groups):
        return dataset
    notes = [*dataset.notes, "The table has copies of rows. They are held out together, but each counts in the fit."]
    return replace(dataset, sample=sample, batches=dataset.batches and dataset.batches.cache(regroup), notes=notes)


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


def _link_copies(columns: Integers, seed: int, batch: Batch) -> Integers:
    return np.column_stack([hash_values(batch.values[:, columns], seed), batch.groups])


def _regroup_copies(link: partial[Integers], components: Components | None, batch: Batch) -> Batch:
    links = link(batch)
    return replace(batch, groups=links[:, 0] if components is None else components.find_groups(links))
