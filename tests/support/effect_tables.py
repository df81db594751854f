"""Scoring rows from an exported table alone, by the rules of docs/decisions.md. It imports nothing of the project."""

import csv
import io
import re
from collections import defaultdict
from functools import cache

import numpy as np
import pandas as pd


def add_up_rows(text, rows):
    """Return the `log_odds` and the `points` of each of `rows`."""
    records = csv.DictReader(io.StringIO(text))
    table = [{name: cell.removeprefix("'") for name, cell in record.items()} for record in records]
    kinds, listed = defaultdict(dict), defaultdict(set)  # by field and value; and by field and its partner, if any
    for row in table:
        if row["kind"] != "interaction":
            kinds[row["field"]].setdefault(row["value"], []).append(row["kind"])
        listed[row["field"], get_variable(row["field_2"])].add(row["value"])
        listed[row["field_2"], get_variable(row["field"])].add(row["value_2"])

    @cache
    def count_value(kind, field, value, partner):
        column = rows[get_variable(field)]
        if kind == "missing":
            return column.isna().to_numpy(float)
        if kind == "level":
            is_other = column.notna() & ~column.isin(list(kinds[field]))
            return (is_other if value == "(other)" else column == value).to_numpy(float)
        column = column.to_numpy(float)
        if kind == "special":
            return 1.0 * (column == float(value))
        codes = [float(each) for each, own in kinds[get_variable(field)].items() if "special" in own]
        is_quantity = ~np.isnan(column) & ~np.isin(column, codes)
        x = np.where(is_quantity, column, 1)
        x = getattr(np, field.partition("(")[0])(x) if get_variable(field) != field else x
        if kind == "slope":
            return is_quantity * x
        grid = np.sort([float(each) for each in listed[field, partner] if kind in kinds[field][each]])
        if kind == "step":
            return is_quantity * (grid[np.searchsorted(grid, x, side="right") - 1] == float(value))
        return is_quantity * np.interp(x, grid, grid == float(value))

    def count_row(row):
        if row["kind"] == "intercept":
            return np.ones(len(rows))
        if row["kind"] != "interaction":
            return count_value(row["kind"], row["field"], row["value"], "")
        sides = (row["field"], row["value"], row["field_2"]), (row["field_2"], row["value_2"], row["field"])
        first, second = (count_value(kinds[f][value][-1], f, value, get_variable(other)) for f, value, other in sides)
        return first * second

    numbers = [[float(row["log_odds"]), float(row["points"] or "nan")] for row in table]
    return pd.DataFrame(np.transpose(list(map(count_row, table))) @ numbers, columns=["log_odds", "points"])


def get_variable(field):
    return re.sub(r"^log(?:1p)?\((.*)\)$", r"\1", field)
