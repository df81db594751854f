"""The monitor: one pass over a model's logged rows, through the same sketches as `evaluate`."""

from collections import Counter
from collections.abc import Iterable, Iterator
from datetime import date
from itertools import groupby
from operator import attrgetter
from typing import Any

import numpy as np

from logitserve.evaluation.results import EvaluationSketch, build_evaluation, summarize_batch
from logitserve.messages import MessageLike, Option
from logitserve.model.artifact import ModelArtifact
from logitserve.model.names import format_row_count
from logitserve.model.predictor import Predictor
from logitserve.monitoring.database import open_database
from logitserve.monitoring.decoding import OutcomeMatcher, decode_output, decode_values, replay_rows
from logitserve.monitoring.options import MonitorOptions, check_challenger
from logitserve.monitoring.periods import MIN_ROW_COUNT, Period, group_windows, pool_days
from logitserve.monitoring.reading import LoggedBatch, count_days, read_batches, read_outcomes, split_lines
from logitserve.monitoring.results import MonitorResult, Window
from logitserve.monitoring.verdict import RecentRows
from logitserve.store.compatibility import find_breaking_changes
from logitserve.store.versions import Store, StoredModel

_CELLS_PER_BATCH = 300_000


def monitor_model(
    store: Store, name: str, prediction_log: str | None, options: MonitorOptions, version: str | None = None
) -> MonitorResult:
    """`version` is the served one, by default as the store has it."""
    served = store.load(name, version)
    challenger = None if options.against is None else store.load(name, options.against).model
    if challenger:
        check_challenger(served.model, challenger)
    batch_size = max(1, _CELLS_PER_BATCH // (len(served.model.features) + len(served.model.classes)))
    with open_database(prediction_log) as database:
        matcher = OutcomeMatcher(read_outcomes(database, name), served.model.classes)
        monitor = _Monitor(served, challenger, matcher, options)
        day_count = count_days(database, name, options.since, options.until)
        return monitor.build_result(read_batches(database, name, options.since, batch_size), day_count)


class _Monitor:
    def __init__(
        self, served: StoredModel, challenger: ModelArtifact | None, matcher: OutcomeMatcher, options: MonitorOptions
    ) -> None:
        self._model, self._version = served.model, served.version
        self._challenger = Predictor(challenger) if challenger else None
        self._against, self._until = options.against, options.until or date.max
        self._matcher = matcher
        self._is_whole_log = options.since is None and options.until is None
        no_values, no_probabilities = np.empty((0, len(self._model.features))), np.empty((0, len(self._model.classes)))
        self._empty = summarize_batch(self._model, no_values, no_probabilities, np.empty(0, dtype=np.intp))
        self._recent = RecentRows(self._empty)

    def build_result(self, batches: Iterable[LoggedBatch], day_count: int) -> MonitorResult:
        # Later days are read too: they decide which prediction of an id is the latest, and how days are pooled.
        pools = (pool for pool in pool_days(self._summarize_days(batches), self._empty) if pool.since <= self._until)
        total, windows = None, []
        for period in group_windows(pools, day_count):
            windows.append(Window(**self._evaluate_sketch(period.sketch), since=period.since, until=period.until))
            total = period if total is None else total + period
        finding, drifted_fields = self._recent.assess_model(self._model, self._version)
        notes = self._list_notes(total) if total else [f"The period has fewer than {MIN_ROW_COUNT} logged rows."]
        return MonitorResult(
            **self._evaluate_sketch(total.sketch if total else self._empty, notes),
            verdict=finding.verdict,
            summary=finding.summary,
            drifted_fields=drifted_fields,
            since=total and total.since,
            until=total and total.until,
            versions=total.version_counts if total else {},
            windows=windows[::-1],
        )

    def _summarize_days(self, batches: Iterable[LoggedBatch]) -> Iterator[Period]:
        for day, day_batches in groupby(batches, attrgetter("day")):
            version_counts: Counter[str] = Counter()
            served_rows = other_rows = self._empty
            for batch in day_batches:
                for version, row_count, sketch in self._summarize_versions(batch):
                    version_counts[version] += row_count
                    if version == self._version:
                        served_rows += sketch
                    else:
                        other_rows += sketch
            if day <= self._until:
                self._recent.add_day(served_rows)
            yield Period(day, day, version_counts, served_rows + other_rows)

    def _summarize_versions(self, batch: LoggedBatch) -> Iterator[tuple[str, int, EvaluationSketch]]:
        model, versions = self._model, split_lines(batch.versions)
        values, labels = decode_values(batch, model.features), self._matcher.match_labels(batch)
        probabilities, predicted = decode_output(batch, model.classes)
        replayed = replay_rows(batch, self._challenger, model.classes) if self._challenger else None
        for version, row_count in versions.value_counts().iter_rows():
            rows = slice(None) if row_count == len(versions) else (versions == version).to_numpy()
            other = (replayed[0][rows], replayed[1][rows]) if replayed else None
            sketch = summarize_batch(
                model, values[rows], probabilities[rows], predicted[rows], labels[rows], other=other
            )
            yield version, row_count, sketch

    def _evaluate_sketch(self, sketch: EvaluationSketch, notes: Iterable[MessageLike] = ()) -> dict[str, Any]:
        """The fields of an `Evaluation`, without any aggregate of under `MIN_ROW_COUNT` rows."""
        if sketch.expected.input_row_count < MIN_ROW_COUNT:
            sketch = self._empty
        evaluation = build_evaluation(self._model, self._version, sketch, self._against, list(notes))
        fields = dict(evaluation)
        if not evaluation.rows:
            fields |= {"drift": {}, "probability_drift": None}
        if evaluation.curves:  # Two neighbouring points of the decision curve may differ by one row.
            fields["curves"] = evaluation.curves.model_copy(update={"decision": []})
        if evaluation.metrics:
            fields["metrics"] = _withhold_metrics(evaluation.metrics, sketch.observed.class_counts)
        if (comparison := evaluation.comparison) and sketch.paired:
            counts = sketch.paired.first.class_counts
            update = {name: _withhold_metrics(getattr(comparison, name), counts) for name in ("metrics", "differences")}
            fields["comparison"] = comparison.model_copy(update=update)
        return fields

    def _list_notes(self, total: Period) -> Iterator[MessageLike]:
        labelled_count = total.sketch.observed.input_row_count
        if other_count := total.row_count - total.version_counts[self._version]:
            yield (
                f"{format_row_count(other_count)} came from other versions. The metrics cover what each version "
                f"responded, and drift refers to the training data of {self._version}."
            )
        outcome_count, unmatched_count = self._matcher.outcome_count, self._matcher.unmatched_count
        if self._is_whole_log and unmatched_count:
            yield f"The ids of {unmatched_count:,} of {outcome_count:,} outcomes match no logged prediction."
        if self._is_whole_log and (omitted_count := outcome_count - unmatched_count - labelled_count):
            yield f"The metrics omit {omitted_count:,} of the outcomes, since an aggregate needs {MIN_ROW_COUNT} rows."
        if self._challenger:
            yield from self._list_comparison_notes(total, self._challenger)

    def _list_comparison_notes(self, total: Period, challenger: Predictor) -> Iterator[MessageLike]:
        sketch, trained_day = total.sketch, challenger.model.trained_at.date()
        if (paired_count := sketch.paired.first.input_row_count if sketch.paired else 0) < MIN_ROW_COUNT:
            yield f"The comparison needs {MIN_ROW_COUNT} rows that have an outcome and that {self._against} accepts."
        elif rejected_count := sketch.observed.input_row_count - paired_count:
            yield f"The comparison omits {format_row_count(rejected_count)} that {self._against} rejects."
        if paired_count >= MIN_ROW_COUNT and trained_day >= total.since:
            yield (
                t"{self._against} was trained on {trained_day}. If its training data held these rows, the comparison "
                t"favours it: choose later rows with {Option('since')}."
            )
        for change in find_breaking_changes(self._model, challenger.model):
            yield t"{self._against} cannot simply replace the served version: {change}."


def _withhold_metrics[T](metrics: dict[str, T], class_counts: Iterable[float]) -> dict[str, T]:
    """Some metrics are averages over the rows of one class."""
    if all(count == 0 or count >= MIN_ROW_COUNT for count in class_counts):
        return metrics
    return {name: value for name, value in metrics.items() if name not in ("sensitivity", "specificity", "auc")}
