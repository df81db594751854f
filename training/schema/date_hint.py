"""The note that names the unused dates that would improve the model."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial

import numpy as np
from threadpoolctl import threadpool_limits  # type: ignore[import-untyped]

from logitserve.exceptions import InputError, Problem
from logitserve.messages import Message, Option
from logitserve.model.features import Date, Feature, Floats
from logitserve.model.names import format_list
from logitserve.tables.dates import build_date_feature, find_date_formats
from logitserve.tables.table import RecordBatch, Table
from logitserve.training.data import sampling
from logitserve.training.data.dataset import Batch
from logitserve.training.data.totals import Totals
from logitserve.training.options import TrainingConfig
from logitserve.training.schema.column_profile import ColumnProfile
from logitserve.training.schema.row_decoder import RowDecoder
from logitserve.training.schema.target_leakage import find_date_leaks
from logitserve.training.solvers.training_set import TrainingSet
from logitserve.training.validation.date_gain import measure_date_gain

_MAX_ROWS, _MIN_ROWS = 10_000, 2000
_MAX_CELLS = 200_000  # rows × features × (classes − 1)
_MAX_DATES = 8  # The pairs grow with the square of this.


def suggest_dates(
    table: Table,
    rows: RowDecoder,
    excluded: Mapping[int, ColumnProfile],
    problems: Sequence[Problem],
    totals: Totals,
    config: TrainingConfig,
) -> dict[int, Message]:
    """The note, by the index of each column that it recommends: none that leaks, or that the user excluded."""
    unused = [(i, column) for i, column in excluded.items() if not rows.roles.columns[i].role]
    dates = dict([pair for i, column in unused for pair in _read_date(i, column)][:_MAX_DATES])
    asked = {name for problem in problems for name in problem.location}  # A leak would hide what dates add.
    settled = {i: feature for i, feature in rows.features.items() if rows.names[i] not in asked}
    if not (dates and settled) or np.isinf(totals.maxima).any():
        return {}
    rows, row_count = replace(rows, features=settled | dates), totals.row_count
    max_rows = min(_MAX_ROWS, max(_MIN_ROWS, _MAX_CELLS // (len(rows.features) * (len(rows.spelling) - 1))))
    sample = sampling.collect_rows(table.batches.cache(partial(_decode_some_rows, rows, row_count // max_rows + 1)))
    features = [_set_nullable(each, x) for each, x in zip(rows.features.values(), sample.values.T, strict=True)]
    candidates = {date.name: index for index, date in dates.items()}
    leaks = dict(find_date_leaks(features, sample)).keys() & candidates.keys()
    kept = [i for i, feature in enumerate(features) if feature.name not in leaks]
    sample = replace(sample, values=sample.values[:, kept], weights=None)
    training_set = TrainingSet(sample, len(sample), are_dependent=bool(rows.id_indices)).with_batch(sample)
    search_config = TrainingConfig(seed=config.seed, max_weights=config.max_weights)
    gain = None
    # Training itself reports rows that are too few to validate.
    with suppress(InputError), threadpool_limits(1, "blas"):
        names = [name for name in candidates if name not in leaks]
        gain = measure_date_gain([features[i] for i in kept], names, training_set, search_config) if names else None
    if gain is None:
        return {}
    columns = [rows.names[candidates[name]] for name in gain.dates]
    loss, auc = ([metrics[name].value for metrics in (gain.before, gain.after)] for name in ("log_loss", "auc"))
    message = Message(
        f"Dates would improve the model ({format_list(gain.variables, 4)}). On {len(sample):,} rows, in a quick model, "
        f"held-out log-loss falls from {loss[0]:.3f} to {loss[1]:.3f} and AUC goes from {auc[0]:.3f} to {auc[1]:.3f}. ",
        t"If {' and '.join(columns)} {'are' if columns[1:] else 'is'} known before the prediction, "
        t"pass {[Option('date', column) for column in columns]}.",
    )
    return {candidates[name]: message for name in gain.dates}


def _read_date(index: int, column: ColumnProfile) -> list[tuple[int, Date]]:
    """Empty if the column holds no dates. Where the day and the month are ambiguous, `train` asks later."""
    texts = column.texts.to_list()
    keys = {"name": f"{column.name}#{index}", "label": column.label}
    return [(index, build_date_feature(texts, date_format, **keys)) for date_format in find_date_formats(texts)[:1]]


def _decode_some_rows(rows: RowDecoder, step: int, records: RecordBatch) -> Batch:
    """Every `step`th row. An invalid date is missing here, and is reported if the user asks for its column."""
    records = rows.select_records(records)
    batch = rows.decode(records.filter(np.arange(len(records)) % step == 0))
    return sampling.assign_keys(
        replace(batch, values=np.where(np.isinf(batch.values), np.nan, batch.values)), rows.seed
    )


def _set_nullable(feature: Feature, column: Floats) -> Feature:
    return feature.model_copy(update={"nullable": feature.nullable or bool(np.isnan(column).any())})
