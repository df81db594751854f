"""A model as SQL text, after a check that the query gives the predictor's results."""

import sqlite3
from contextlib import closing

import numpy as np
import sqlglot
from sqlglot import exp

from logitserve.exceptions import InputError, emit_warning
from logitserve.interop.options import ExportOptions
from logitserve.interop.sql.expressions import Expression
from logitserve.interop.sql.query import build_query
from logitserve.interop.verification import check_probabilities, generate_values
from logitserve.messages import Notifier
from logitserve.model.artifact import ModelArtifact
from logitserve.model.features import Feature, JsonValue
from logitserve.model.predictor import Predictor

_CHECK_ROW_COUNT = 300
_MAX_BIGQUERY_VIEW_LENGTH = 256_000
_JIT_COMMENT = "-- On a large table, run SET jit = off first: compiling this query can take longer than running it.\n"


def export_sql(model: ModelArtifact, version: str, options: ExportOptions, notify: Notifier = emit_warning) -> str:
    dialect = "postgres" if options.dialect == "postgresql" else options.dialect
    _check_execution(model)
    reason_count = model.resolve_reason_count(options.reasons)
    query = build_query(model, options.table, dialect, explain=options.explain, reason_count=reason_count)
    text = query.sql(dialect, pretty=True, unsupported_level=sqlglot.ErrorLevel.RAISE)
    _check_quoting(query, text, dialect)
    if dialect == "spark":  # It substitutes ${variable} before it parses a literal's escapes.
        text = text.replace("${", r"\u0024{")
    if dialect == "bigquery" and len(text) > _MAX_BIGQUERY_VIEW_LENGTH:
        notify(
            f"The query has {len(text):,} characters, and a BigQuery view may have "
            f"{_MAX_BIGQUERY_VIEW_LENGTH:,}. Write its result to a table, or train with fewer terms."
        )
    return (
        f"-- logitserve model {model.name}, version {version}\n{_JIT_COMMENT if dialect == 'postgres' else ''}{text}\n"
    )


def _check_execution(model: ModelArtifact) -> None:
    """Every dialect has the same arithmetic, and SQLite is part of Python."""
    values = generate_values(model.features, _CHECK_ROW_COUNT)
    rows = [list(map(_format_cell, model.features, row, strict=True)) for row in values.tolist()]
    names = ", ".join(exp.to_identifier(feature.name, quoted=True).sql("sqlite") for feature in model.features)
    with closing(sqlite3.connect(":memory:")) as database:
        try:
            database.execute(f"CREATE TABLE sample ({names})")
            database.executemany(f"INSERT INTO sample VALUES ({', '.join('?' * len(model.features))})", rows)
            results = database.execute(build_query(model, "sample", "sqlite", explain=False).sql("sqlite")).fetchall()
        except sqlite3.Error as error:
            raise InputError(f"The SQL for {model.name} cannot be checked, since SQLite rejects it: {error}.") from None
    probabilities = np.array([row[len(model.features) + 1 :][: len(model.classes)] for row in results], dtype=float)
    expected = Predictor(model).predict(values, intervals=False).probabilities
    check_probabilities(probabilities, expected, f"The SQL differs from the model {model.name}", rows.__getitem__)


def _format_cell(feature: Feature, value: float) -> JsonValue | None:
    if np.isnan(value):
        return None
    return "(unseen level)" if value == feature.unseen_index else feature.encode_json(value)


def _check_quoting(query: Expression, text: str, dialect: str) -> None:
    """Each name and level must be one token of `text`, so that none can be read as syntax."""
    tokens = {token.text for token in sqlglot.tokenize(text, dialect)}
    for node in query.find_all(exp.Identifier, exp.Literal):
        if node.name not in tokens and (node.is_string or isinstance(node, exp.Identifier)):
            raise InputError(f"{node.name!r} cannot be quoted in the {dialect} dialect. Rename it, and train again.")
