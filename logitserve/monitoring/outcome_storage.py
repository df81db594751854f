"""Storing outcomes, each under the day of its case."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import date, datetime, time

import sqlalchemy as sa

from logitserve.monitoring.database import Database, get_utc_time
from logitserve.monitoring.outcomes import Match, Outcome
from logitserve.monitoring.row_encoder import format_time
from logitserve.monitoring.schema import NO_DAY, predictions_table

_predictions = predictions_table.c
_UPSERT = """
    INSERT INTO outcomes (time, model, predicted_on, id, outcome, matched) VALUES {values}
    ON CONFLICT (model, predicted_on, id)
    DO UPDATE SET time = excluded.time, outcome = excluded.outcome, matched = outcomes.matched OR excluded.matched
"""


def store_outcomes(database: Database, model: str, outcomes: Sequence[Outcome]) -> list[Match]:
    """Commit every outcome that is not ambiguous. Of several for one case, the last counts."""
    ids_by_day = defaultdict(list)
    for outcome in outcomes:
        ids_by_day[outcome.named_day].append(outcome.id)
    case_days = {day: _find_case_days(database, model, ids, day) for day, ids in ids_by_day.items()}
    now, rows = format_time(get_utc_time()), {}
    matches: list[Match] = []
    for outcome in outcomes:
        first, last = case_days[outcome.named_day].get(outcome.id, (None, None))
        if first != last and outcome.predicted_on is None:
            matches.append("ambiguous")
            continue
        matches.append("matched" if last else "unmatched")
        key = (str(last or outcome.named_day or NO_DAY), outcome.id)
        rows[key] = (now, model, *key, outcome.label, last is not None)
    with database.begin() as connection:
        # Transactions that lock rows in the same order cannot deadlock.
        database.backend.write_values(connection, _UPSERT, [rows[key] for key in sorted(rows)])
    return matches


def _find_case_days(database: Database, model: str, ids: list[str], day: date | None) -> dict[str, tuple[date, date]]:
    """Return the days of the first and the last case of each id that has one, on `day` or else on any day."""
    days = (sa.func.date(aggregate(_predictions.time), type_=sa.Date) for aggregate in (sa.func.min, sa.func.max))
    query = sa.select(_predictions.id, *days).where(_predictions.model == model, _predictions.monitored)
    if day:
        query = query.where(_predictions.time.between(datetime.combine(day, time.min), datetime.combine(day, time.max)))
    with database.begin() as connection:
        return {
            id_: (first, last)
            for has_id in database.backend.build_id_conditions(_predictions.id, ids)
            for id_, first, last in connection.execute(query.where(has_id).group_by(_predictions.id))
        }
