"""The stages as one SELECT, which returns the table's own columns and the outputs, and no intermediate column."""

import re

from sqlglot import exp

from logitserve.interop.sql.column_names import make_column_names
from logitserve.interop.sql.expressions import Expression, Stage, make_column, make_text
from logitserve.interop.sql.inputs import build_input_stages
from logitserve.interop.sql.nesting import limit_nesting
from logitserve.interop.sql.outputs import build_output_stages
from logitserve.model.artifact import ModelArtifact

_INPUT, _SCORED = "_ls_input", "_ls_scored"


def build_query(model: ModelArtifact, table: str, dialect: str, *, explain: bool, reason_count: int = 0) -> Expression:
    parts = [_make_identifier(part, dialect) for part in reversed(table.split(".", 2))]
    source = exp.Table(**dict(zip(("this", "db", "catalog"), parts, strict=False))).as_(_INPUT, quoted=True)
    qualifier = exp.to_identifier(_INPUT, quoted=True)
    columns = [exp.Column(this=_make_identifier(each.name, dialect), table=qualifier) for each in model.features]
    output_stages, outputs = build_output_stages(model, explain=explain, reason_count=reason_count)
    names = make_column_names(outputs, dialect)
    outputs = {names[name]: value for name, value in outputs.items()}
    stages = [stage for stage in [*build_input_stages(model.features, columns, dialect), *output_stages] if stage]
    if dialect == "postgres":
        return _join_laterally(source, _chain_row_stages([*stages, outputs], dialect))
    if dialect == "sqlite":
        return _join_json_array(source, stages, outputs)
    return _chain_stages(source, stages, outputs)


def _chain_stages(source: Expression, stages: list[Stage], outputs: Stage) -> Expression:
    """For the dialects that can exclude columns from `*`."""
    names = [f"_ls_stage_{index}" for index in range(len(stages))]
    sources = [source, *(exp.table_(name, quoted=True) for name in names)]
    star = exp.Star(except_=[make_column(name) for stage in stages for name in stage])
    query = _make_select([star, *_make_aliases(outputs)], sources[-1])
    for name, stage, previous in zip(names, stages, sources, strict=False):
        alias = exp.TableAlias(this=exp.to_identifier(name, quoted=True))
        query.with_(alias, _make_select([exp.Star(), *_make_aliases(stage)], previous), copy=False)
    return query


def _chain_row_stages(stages: list[Stage], dialect: str) -> Expression:
    """A subquery for one row of the table. Each stage passes on only the columns that later ones read.

    OFFSET keeps the planner from inlining a stage, which would compute it again at each reference.
    """
    references = [
        {column.name for value in stage.values() for column in value.find_all(exp.Column)} for stage in stages
    ]
    tables: list[Expression] = []
    names: list[str] = []
    for index, stage in enumerate(stages):
        needed = set().union(*references[index + 1 :])
        names = [name for name in names if name in needed]
        source = exp.table_(tables[-1].alias) if tables else None
        select = _make_select([*map(make_column, names), *_make_aliases(stage)], source).offset(0, copy=False)
        if dialect == "sqlite":  # It takes no OFFSET without a LIMIT.
            select.limit(1, copy=False)
        tables.append(exp.CTE(this=select, alias=exp.TableAlias(this=exp.to_identifier(f"_ls_stage_{index}"))))
        names += stage
    select.set("with_", exp.With(expressions=tables[:-1]))
    return exp.Subquery(this=select)


def _join_laterally(source: Expression, subquery: Expression) -> Expression:
    lateral = exp.Lateral(this=subquery, alias=exp.TableAlias(this=exp.to_identifier(_SCORED)))
    return _make_select([_make_star(_INPUT), _make_star(_SCORED)], source).join(lateral, join_type="CROSS", copy=False)


def _join_json_array(source: Expression, stages: list[Stage], outputs: Stage) -> Expression:
    """SQLite has no LATERAL, but the argument of a table-valued function may be correlated."""
    array = _call_function("json_array", _call_function("json_array", *outputs.values()))
    subquery = _chain_row_stages(limit_nesting([*stages, {"_ls_outputs": array}]), "sqlite")
    joined = exp.Table(
        this=_call_function("json_each", subquery), alias=exp.TableAlias(this=exp.to_identifier(_SCORED))
    )
    value = exp.column("value", _SCORED)
    added = {name: _call_function("json_extract", value, make_text(f"$[{i}]")) for i, name in enumerate(outputs)}
    return _make_select([_make_star(_INPUT), *_make_aliases(added)], source).join(joined, join_type="CROSS", copy=False)


def _make_select(columns: list[Expression], source: Expression) -> Expression:
    select = exp.Select(expressions=columns)
    return select if source is None else select.from_(source, copy=False)


def _make_star(table: str) -> Expression:
    return exp.Column(this=exp.Star(), table=exp.to_identifier(table))


def _make_identifier(name: str, dialect: str) -> Expression:
    """Snowflake stores a name that was created without quotes in upper case."""
    is_folded = dialect == "snowflake" and re.fullmatch(r"[a-z_][a-z0-9_]*", name)
    return exp.to_identifier(name.upper() if is_folded else name, quoted=True)


def _make_aliases(stage: Stage) -> list[Expression]:
    return [exp.Alias(this=value, alias=exp.to_identifier(name, quoted=True)) for name, value in stage.items()]


def _call_function(function: str, *arguments: Expression) -> Expression:
    return exp.Anonymous(this=function, expressions=list(arguments))
