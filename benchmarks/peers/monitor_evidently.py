"""Evidently's drift report with its default settings: `monitor_evidently.py REFERENCE.csv CURRENT`.

CURRENT is a Parquet file or a SQLite prediction log. It prints the number of columns that drifted.
"""

import sqlite3
import sys

import pandas as pd
from evidently import Report
from evidently.presets import DataDriftPreset

reference = pd.read_csv(sys.argv[1])
if sys.argv[2].endswith(".parquet"):
    current = pd.read_parquet(sys.argv[2])
else:
    columns = ", ".join(f"features ->> '{name}' AS {name}" for name in reference.columns)
    current = pd.read_sql(f"SELECT {columns} FROM predictions", sqlite3.connect(sys.argv[2]))
print(Report([DataDriftPreset()]).run(current, reference).dict()["metrics"][0]["value"]["count"])
