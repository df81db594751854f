"""The monitor: the figures of each window and of the whole period, and the verdict on the latest rows."""

from collections import Counter
from collections.abc import Iterable, Iterator
from datetime import date
from typing import Any

from logitserve.messages import MessageLike, Option
from logitserve.model.names import format_row_count
from logitserve.monitoring import verdict
from logitserve.monitoring.database import Database, get_utc_time, open_database
from logitserve.monitoring.days import DaySummarizer
from logitserve.monitoring.options import MonitorOptions, check_challenger
from logitserve.monitoring.outcome_reading import OutcomeReader
from logitserve.monitoring.periods import MIN_ROW_COUNT, Period, group_windows, pool_days
from logitserve.monitoring.reading import count_days, count_rejections, read_batches
from logitserve.monitoring.recent import RECENT_ROW_COUNT, RecentPeriods
from logitserve.monitoring.results import MonitorResult, Window
from logitserve.monitoring.weekly_cycle import DailyCounts, mask_cyclic_fields
from logitserve.monitoring.windows import build_window
from logitserve.store.compatibility import find_breaking_changes
from logitserve.store.versions import Store, StoredModel

_CELLS_PER_BATCH = 300_000


def monitor_model(store: Store, name: str, prediction_log: str | None, options: MonitorOptions) -> MonitorResult:
    stored = store.load(name, options.version)
    challenger = None if options.against is None else store.load(name, options.against)
    if challenger:
        check_challenger(stored.model, challenger.model)
    with open_database(prediction_log) as database:
        return _Monitor(database, name, stored, challenger, options).build_result()


class _Monitor:
    def __init__(
        self,
        database: Database,
        name: str,
        stored: StoredModel,
        challenger: StoredModel | None,
        options: MonitorOptions,
    ) -> None:
        self._database, self._name, self._stored, self._options = database, name, stored, options
        self._challenger, self._against = challenger, challenger.version if challenger else None
        self._since, self._until = options.since or date.min, options.until or date.max
        self._outcomes = OutcomeReader(database, name)
        self._summarizer = DaySummarizer(stored, challenger.model if challenger else None, self._outcomes)
        self._recent, self._daily_counts = RecentPeriods(), DailyCounts(stored, self._summarizer.empty)
        self._case_counts: dict[date, int] = {}
        self._predicted_counts: dict[date, int] = {}
        self._outcome_count = 0
        self._windows: dict[tuple[date, date], Window] = {}

    def build_result(self) -> MonitorResult:
        total, windows = None, []
        day_count = count_days(self._database, self._name, self._since, self._until)
        for period in group_windows(self._read_pools(), day_count):
            if period.row_count or period.sketch.paired:
                windows.append(self._get_window(period))
            total = period if total is None else total + period
        empty = self._summarizer.empty
        whole = total or Period(self._since, self._since, Counter(), empty, empty.expected)
        overall = build_window(self._stored, whole, self._against, list(self._list_notes(whole)))
        inputs, cyclic_names = self._select_inputs()
        return MonitorResult(
            **dict(mask_cyclic_fields(overall, cyclic_names)) | ({} if total else {"since": None, "until": None}),
            **self._assess_recent_rows(inputs, cyclic_names),
            versions=whole.version_counts,
            rejected=self._count_rejections(self._since),
            unmatched=self._outcomes.count_unmatched(self._since, self._until),
            windows=[mask_cyclic_fields(window, cyclic_names) for window in reversed(windows)],
        )

    def _get_window(self, period: Period) -> Window:
        """The verdict's periods are often among those over time, and are then evaluated once."""
        if (key := (period.since, period.until)) not in self._windows:
            self._windows[key] = build_window(self._stored, period, self._against)
        return self._windows[key]

    def _read_pools(self) -> Iterator[Period]:
        """Days after `until` are read too, as they decide how days are pooled."""
        for pool in pool_days(self._read_days(), self._summarizer.empty):
            if pool.since <= self._until:
                self._recent.add_pool(pool)
                yield pool

    def _read_days(self) -> Iterable[Period]:
        model = self._stored.model
        batch_size = max(1, _CELLS_PER_BATCH // (len(model.features) + len(model.classes)))
        batches = read_batches(self._database, self._name, self._since, batch_size)
        for day, predicted_count in self._summarizer.summarize_days(batches):
            if day.row_count and day.since <= self._until:
                self._case_counts[day.since], self._predicted_counts[day.since] = day.row_count, predicted_count
                self._outcome_count += day.outcome_count
                self._daily_counts.add_day(day)
            yield day

    def _select_inputs(self) -> tuple[Window | None, set[str]]:
        """Return the recent window with the gravest finding, and the fields that it is too short to judge."""
        candidates = []
        for window in map(self._get_window, self._recent.inputs):
            cyclic_names = self._daily_counts.find_cyclic_fields(window)
            candidates.append((mask_cyclic_fields(window, cyclic_names), cyclic_names))
        model = self._stored.model
        return min(
            candidates, key=lambda each: verdict.assess_inputs(each[0], model, each[1]).priority, default=(None, set())
        )

    def _assess_recent_rows(self, inputs: Window | None, cyclic_names: set[str]) -> dict[str, Any]:
        """Return the fields of `MonitorResult` that hold the verdict and its evidence."""
        model, since = self._stored.model, inputs.since if inputs else self._since
        outcomes, outcome_finding = self._assess_outcomes()
        rejected_counts = self._count_rejections(since)
        predicted_count = sum(count for day, count in self._predicted_counts.items() if day >= since)
        finding = verdict.combine_findings(
            verdict.assess_rejections(rejected_counts, predicted_count, model),
            verdict.assess_inputs(inputs, model, cyclic_names),
            outcome_finding if inputs else None,
            verdict.assess_matching(self._outcomes.count_latest(RECENT_ROW_COUNT, self._until)),
            verdict.assess_age(inputs, self._case_counts, min(self._until, get_utc_time().date())),
        )
        return {
            "verdict": finding.verdict,
            "summary": finding.summary,
            "drifted_fields": [name for name, drift in inputs.drift.items() if drift.is_significant] if inputs else [],
            "recent_inputs": inputs,
            "recent_outcomes": outcomes and mask_cyclic_fields(outcomes, cyclic_names),
            "recent_rejected": rejected_counts,
        }

    def _assess_outcomes(self) -> tuple[Window | None, verdict.Finding]:
        results = []
        for period in self._recent.list_outcome_periods():
            window = self._get_window(period)
            results.append((window, verdict.assess_outcomes(window, period.due.input_row_count)))
        return min(results, key=lambda result: result[1].priority, default=(None, verdict.assess_outcomes(None, 0)))

    def _count_rejections(self, since: date) -> Counter[str]:
        return count_rejections(self._database, self._name, self._stored.version, since, self._until)

    def _list_notes(self, total: Period) -> Iterator[MessageLike]:
        version = self._stored.version
        if not total.row_count:
            yield f"The period has fewer than {MIN_ROW_COUNT} logged rows of {version}."
        if other_counts := total.version_counts - Counter({version: total.version_counts[version]}):
            yield (
                t"The figures omit the {format_row_count(other_counts.total())} that other versions predicted. "
                t"To see those of one, pass {Option('version', other_counts.most_common(1)[0][0])}."
            )
        if unmatched_count := self._outcomes.count_unmatched(self._since, self._until):
            yield f"No logged prediction matches the id and the day of {unmatched_count:,} of the outcomes."
        if total.outcome_count and not total.is_complete:
            yield (
                f"Only {total.outcome_count:,} of {total.due.input_row_count:,} cases have an outcome. If one class's "
                "arrive first, the observed share, the accuracy, the precision and the losses are biased."
            )
        if (omitted_count := self._outcome_count - total.outcome_count) > 0:
            yield f"The metrics omit {omitted_count:,} of the outcomes, since an aggregate needs {MIN_ROW_COUNT} rows."
        if self._challenger:
            yield from _list_comparison_notes(total, self._stored, self._challenger, self._outcome_count)


def _list_comparison_notes(
    total: Period, stored: StoredModel, challenger: StoredModel, outcome_count: int
) -> Iterator[MessageLike]:
    paired_count = total.sketch.paired.first.input_row_count if total.sketch.paired else 0
    if not paired_count:
        yield f"The comparison needs {MIN_ROW_COUNT} rows that have an outcome and that both versions accept."
    elif outcome_count > paired_count:
        yield f"The comparison omits {format_row_count(outcome_count - paired_count)} that a version rejects."
    newer = max(stored, challenger, key=lambda each: each.model.trained_at)
    if paired_count and (trained_day := newer.model.trained_at.date()) >= total.since:
        yield (
            t"{newer.version} was trained on {trained_day}. If its training data held these rows, the comparison "
            t"favours it: choose later rows with {Option('since')}."
        )
    if paired_count and challenger.model.threshold != stored.model.threshold:
        yield (
            f"{challenger.version} has the threshold {challenger.model.threshold:.3g}, against "
            f"{stored.model.threshold:.3g}. That alone changes the metrics that depend on a threshold."
        )
    for change in find_breaking_changes(stored.model, challenger.model):
        yield t"{challenger.version} cannot simply replace {stored.version}: {change}."
