"""Storing outcomes, each under the day of its case."""

from collections.abc import Sequence
from datetime import date, datetime, time

from logitserve.monitoring.database import Database, get_utc_time
from logitserve.monitoring.outcomes import Match, Outcome
from logitserve.monitoring.row_encoder import format_time
from logitserve.monitoring.schema import NO_DAY

_CASES = "FROM predictions p WHERE p.model = model_ AND p.id = id_ AND p.time BETWEEN start_ AND end_ AND p.monitored"
# Each subquery is one lookup in an index, however many cases the id has.
_FIND_DAYS = f"""
    WITH sent (index_, model_, id_, start_, end_) AS (VALUES {{values}})
    SELECT (SELECT date(min(p.time)) {_CASES}), (SELECT date(max(p.time)) {_CASES}) FROM sent ORDER BY index_
"""
_UPSERT = """
    INSERT INTO outcomes (time, model, predicted_on, id, outcome, matched) VALUES {values}
    ON CONFLICT (model, predicted_on, id)
    DO UPDATE SET time = excluded.time, outcome = excluded.outcome, matched = outcomes.matched OR excluded.matched
"""


def store_outcomes(database: Database, model: str, outcomes: Sequence[Outcome]) -> list[Match]:
    """Commit every outcome that is not ambiguous. Of several for one case, the last counts."""
    backend, now = database.backend, format_time(get_utc_time())
    row_template = ",".join([backend.placeholder] * 3 + [backend.time_placeholder] * 2)
    ranges = {day: _format_range(day) for day in {outcome.predicted_on for outcome in outcomes}}
    lookups = [(index, model, outcome.id, *ranges[outcome.predicted_on]) for index, outcome in enumerate(outcomes)]
    matches: list[Match] = []
    rows = {}
    with database.begin() as connection:
        results = backend.execute_values(connection, _FIND_DAYS, lookups, row_template)
        for outcome, (first, last) in zip(outcomes, (row for result in results for row in result.all()), strict=True):
            if first != last and outcome.predicted_on is None:
                matches.append("ambiguous")
                continue
            matches.append("matched" if last else "unmatched")
            day = last or (outcome.predicted_on if isinstance(outcome.predicted_on, date) else NO_DAY)
            case = (str(day), outcome.id)
            rows[case] = (now, model, *case, outcome.label, last is not None)
        # Transactions that lock rows in the same order cannot deadlock.
        backend.write_values(connection, _UPSERT, [rows[case] for case in sorted(rows)])
    return matches


def _format_range(predicted_on: date | str | None) -> tuple[str, str]:
    """Return the first and the last time at which the case may have been predicted."""
    first, last = (predicted_on, predicted_on) if isinstance(predicted_on, date) else (date.min, date.max)
    return format_time(datetime.combine(first, time.min)), format_time(datetime.combine(last, time.max))
