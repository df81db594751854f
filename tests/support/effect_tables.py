"""Scoring rows from an exported table alone, by the rules of docs/decisions.md. It imports nothing of the project."""

import io
import re

import numpy as np
import pandas as pd


def add_up_rows(text, rows):
    """Return the `log_odds` and the `points` of each of `rows`."""
    table = pd.read_csv(io.StringIO(text), dtype=str, keep_default_na=False).map(lambda cell: cell.removeprefix("'"))
    counts = []
    for row in table.itertuples():
        if row.kind == "intercept":
            counts.append(np.ones(len(rows)))
        elif row.kind == "interaction":
            cells = table[(table["field"] == row.field) & (table["field_2"] != "")]
            cells = cells[cells["field_2"].map(get_variable) == get_variable(row.field_2)]
            others = table[(table["field_2"] == row.field_2)]
            others = others[others["field"].map(get_variable) == get_variable(row.field)]
            first = count_cell(table, rows, row.field, row.value, set(cells["value"]))
            counts.append(first * count_cell(table, rows, row.field_2, row.value_2, set(others["value_2"])))
        else:
            counts.append(count_row(table, rows, row.kind, row.field, row.value, set(table["value"])))
    numbers = table[["log_odds", "points"]].replace("", "nan").astype(float)
    return pd.DataFrame(np.transpose(counts) @ numbers.to_numpy(), columns=numbers.columns)


def get_variable(field):
    return re.sub(r"^log(?:1p)?\((.*)\)$", r"\1", field)


def count_cell(table, rows, field, value, listed):
    kinds = table["kind"][(table["field"] == field) & (table["value"] == value) & (table["field_2"] == "")]
    return count_row(table, rows, kinds.iloc[-1], field, value, listed)


def count_row(table, rows, kind, field, value, listed):
    column = rows[get_variable(field)]
    own = table[(table["field"].map(get_variable) == get_variable(field)) & (table["field_2"] == "")]
    if kind == "missing":
        return column.isna().to_numpy(float)
    if kind == "level":
        is_other = column.notna() & ~column.isin(own["value"])
        return (is_other if value == "(other)" else column == value).to_numpy(float)
    if kind == "special":
        return (column == float(value)).to_numpy(float)
    is_quantity = column.notna() & ~column.isin(own["value"][own["kind"] == "special"].astype(float))
    x = column.where(is_quantity, 1).to_numpy(float)
    x = getattr(np, field.partition("(")[0])(x) if get_variable(field) != field else x
    if kind == "slope":
        return is_quantity * x
    grid = np.array([float(each) for each in own["value"][own["kind"] == kind] if each in listed])
    if kind == "step":
        return is_quantity * (grid[np.searchsorted(grid, x, side="right") - 1] == float(value))
    return is_quantity * np.interp(x, grid, grid == float(value))
