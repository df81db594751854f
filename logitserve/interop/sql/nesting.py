"""Before version 3.46, SQLite's parser has a stack of 100 entries, and a nested expression takes up to 6 of them."""

from collections import defaultdict

from sqlglot import exp

from logitserve.interop.sql.expressions import Expression, Stage, make_column

_MAX_DEPTH = 10


def limit_nesting(stages: list[Stage]) -> list[Stage]:
    """Equivalent stages, in which each deeply nested subexpression is a column of an earlier stage."""
    return [each for index, stage in enumerate(stages) for each in _split_stage(stage, f"_ls_nested_{index}")]


def _split_stage(stage: Stage, prefix: str) -> list[Stage]:
    extracted = defaultdict[int, Stage](dict)  # by the number of added stages that must precede it

    def extract_columns(node: Expression) -> tuple[int, int]:
        """Return the depth that is left in `node`, and the number of added stages that it needs."""
        depth = stage_count = 0
        for child in list(node.iter_expressions()):
            child_depth, child_stage_count = extract_columns(child)
            if child_depth >= _MAX_DEPTH and isinstance(child, exp.Case | exp.Paren | exp.Replace):
                name = f"{prefix}_{child_stage_count}_{len(extracted[child_stage_count])}"
                child.replace(make_column(name))
                extracted[child_stage_count][name] = child
                child_depth, child_stage_count = 0, child_stage_count + 1
            depth, stage_count = max(depth, child_depth), max(stage_count, child_stage_count)
        return depth + (
            isinstance(node, exp.Func | exp.Paren) and not isinstance(node, exp.If | exp.Connector)
        ), stage_count

    copies = {name: value.copy() for name, value in stage.items()}  # Stages share nodes, which `replace` would change.
    for value in copies.values():
        extract_columns(value)
    return [*(extracted[index] for index in sorted(extracted)), copies]
