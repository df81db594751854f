"""Fields that follow the day of the week. A few days of such a field differ from training, although nothing drifts."""

import calendar
import math
import re
from dataclasses import dataclass, replace
from datetime import date, timedelta
from functools import reduce
from operator import add

from logitserve.evaluation.drift import Drift
from logitserve.evaluation.results import EvaluationSketch, build_evaluation
from logitserve.model.artifact import ModelArtifact
from logitserve.model.features import Feature
from logitserve.model.names import to_snake_case
from logitserve.monitoring.periods import Period
from logitserve.monitoring.results import Window
from logitserve.store.versions import StoredModel

_WEEK = timedelta(7)
_MAX_AFFECTED_SPAN = 2 * _WEEK  # In a longer period, a partial week moves the index by under 0.05.
_MIN_DAYS_PER_WEEK = 5
_WEEKDAY_NAME = re.compile(r"(.+_)?(day|weekday|wday|dow|weekend|day_?of_?(the_)?week)")
_WEEKDAY_PREFIXES = {day.name[:3].lower() for day in calendar.Day}
_PROBABILITY = ""  # in place of a field's name


@dataclass(frozen=True)
class _Day:
    date: date
    row_count: int
    bin_counts: EvaluationSketch


class DailyCounts:
    """The drift counts of the latest days, which must be added newest first."""

    def __init__(self, stored: StoredModel, empty: EvaluationSketch) -> None:
        self._stored, self._empty = stored, empty
        self._days: list[_Day] = []

    def add_day(self, day: Period) -> None:
        if not day.row_count or (self._days and self._days[0].date - self._days[-1].date > 2 * _MAX_AFFECTED_SPAN):
            return
        features, probabilities = (
            {name: bucket_counts.sum(axis=0, keepdims=True) for name, bucket_counts in counts.items()}
            for counts in (day.sketch.feature_counts, day.sketch.probability_counts)
        )
        bin_counts = replace(self._empty, feature_counts=features, probability_counts=probabilities)
        self._days.append(_Day(day.since, day.row_count, bin_counts))

    def find_cyclic_fields(self, latest: Window) -> set[str]:
        """Return the fields that `latest` is too short to judge. One that drifts over whole weeks is not among them."""
        model, span = self._stored.model, latest.until - latest.since + timedelta(1)
        if span >= _MAX_AFFECTED_SPAN:
            return set()
        # The latest day may be partial, so the weeks end before it.
        weeks_start = latest.until - _WEEK * math.ceil(span / _WEEK)
        week_days = self._select_days(weeks_start, latest.until - timedelta(1))
        weekly = self._assess_days(week_days)
        has_whole_week = len(week_days) >= _MIN_DAYS_PER_WEEK and self._days[-1].date <= weeks_start
        weekdays = {feature.name for feature in model.features if _is_weekday(feature, model)}
        cyclic = {name for name in weekdays if not (has_whole_week and weekly[name].is_significant)}
        if cyclic:
            cyclic.add(_PROBABILITY)

        # Any other field shows its cycle by having deviated likewise a week earlier.
        earlier_days = self._select_days(latest.since - _WEEK, latest.until - _WEEK)
        if 4 * sum(day.row_count for day in earlier_days) >= latest.rows:
            earlier = self._assess_days(earlier_days)
            for name, drift in _collect_drift(latest.drift, latest.probability_drift).items():
                if drift.is_significant and weekly[name].verdict == "stable" and 2 * earlier[name].psi > drift.psi:
                    cyclic.add(name)
        return cyclic

    def _select_days(self, since: date, until: date) -> list[_Day]:
        return [day for day in self._days if since <= day.date <= until]

    def _assess_days(self, days: list[_Day]) -> dict[str, Drift]:
        sketch = reduce(add, (day.bin_counts for day in days), self._empty)
        evaluation = build_evaluation(self._stored.model, self._stored.version, sketch)
        return _collect_drift(evaluation.drift, evaluation.probability_drift)


def mask_cyclic_fields(window: Window, names: set[str]) -> Window:
    """Return `window` with `too few rows` in place of a drift verdict that the weekly cycle may have caused."""
    if window.until - window.since + timedelta(1) >= _MAX_AFFECTED_SPAN:
        return window
    drifts = {
        name: Drift(psi=drift.psi, verdict="too few rows") if name in names and drift.is_significant else drift
        for name, drift in _collect_drift(window.drift, window.probability_drift).items()
    }
    return window.model_copy(update={"probability_drift": drifts.pop(_PROBABILITY, None), "drift": drifts})


def _collect_drift(by_field: dict[str, Drift], of_probability: Drift | None) -> dict[str, Drift]:
    return by_field | ({_PROBABILITY: of_probability} if of_probability else {})


def _is_weekday(feature: Feature, model: ModelArtifact) -> bool:
    """The log cannot show a cycle in its first week, so a field of weekdays is known by its levels or its name."""
    histogram = model.histograms.get(feature.name)
    if histogram is None or sum(share > 0 for share in histogram.shares[:-1]) > len(calendar.Day):
        return False
    prefixes = {str(value)[:3].lower() for value in feature.list_json_values()}
    return bool(prefixes and prefixes <= _WEEKDAY_PREFIXES) or bool(
        _WEEKDAY_NAME.fullmatch(to_snake_case(feature.name))
    )
