"""One pass over a model's logged rows, through the same sketches as `evaluate`."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import groupby
from operator import attrgetter

import numpy as np
import polars as pl

from logitserve.evaluation.comparison import PairedSketch
from logitserve.evaluation.results import EvaluationSketch, select_rows, summarize_batch
from logitserve.model.artifact import ModelArtifact
from logitserve.model.features import Booleans
from logitserve.model.predictor import Predictor
from logitserve.monitoring.cases import Cases, DayMatcher
from logitserve.monitoring.decoding import decode_output, decode_values, replay_rows
from logitserve.monitoring.outcome_reading import OutcomeReader
from logitserve.monitoring.periods import Period
from logitserve.monitoring.reading import LoggedBatch, split_lines
from logitserve.store.versions import StoredModel


class DaySummarizer:
    def __init__(self, stored: StoredModel, challenger: ModelArtifact | None, outcomes: OutcomeReader) -> None:
        self._model, self._version, self._outcomes = stored.model, stored.version, outcomes
        self._compared = [Predictor(stored.model), Predictor(challenger)] if challenger else []
        no_values, no_probabilities = np.empty((0, len(self._model.features))), np.empty((0, len(self._model.classes)))
        self.empty = summarize_batch(self._model, no_values, no_probabilities, np.empty(0, dtype=np.intp))

    def summarize_days(self, batches: Iterable[LoggedBatch]) -> Iterator[tuple[Period, int]]:
        """Yield each day, with the number of rows that the version predicted, whether they are cases or not."""
        for day, day_batches in groupby(batches, attrgetter("day")):
            matcher = DayMatcher(self._outcomes.read_day(day), self._model.classes, seed=day.toordinal())
            version_counts: Counter[str] = Counter()
            sketch, predicted_count = self.empty, 0
            for batch in day_batches:
                versions = split_lines(batch.versions)
                cases, is_own = matcher.find_cases(split_lines(batch.ids), versions), versions == self._version
                version_counts.update(dict(versions.filter(pl.Series(cases.is_case)).value_counts().iter_rows()))
                predicted_count += int(is_own.sum())
                sketch += self._summarize_cases(batch, cases, cases.is_case & is_own.to_numpy())
            yield Period(day, day, version_counts, sketch, sketch.expected), predicted_count

    def _summarize_cases(self, batch: LoggedBatch, cases: Cases, is_own: Booleans) -> EvaluationSketch:
        model, sketch = self._model, self.empty
        if is_own.any():
            columns = decode_values(batch, model.features), *decode_output(batch, model.classes)
            sketch = summarize_batch(model, *select_rows(is_own, *columns, cases.labels, cases.groups))
        if self._compared and (cases.labels >= 0).any():
            sketch = replace(sketch, paired=self._compare_versions(batch, cases))
        return sketch

    def _compare_versions(self, batch: LoggedBatch, cases: Cases) -> PairedSketch:
        """Both versions predict each case again, since a third, or the challenger itself, may have responded."""
        first, second = (replay_rows(batch, predictor, self._model.classes) for predictor in self._compared)
        rows = (cases.labels >= 0) & ~np.isnan(first[0][:, 0] + second[0][:, 0])
        outputs = (first[0][rows], first[1][rows]), (second[0][rows], second[1][rows])
        return PairedSketch.from_batch(cases.labels[rows], *outputs, cases.groups[rows])
