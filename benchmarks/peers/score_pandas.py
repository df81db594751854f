"""The usual script for scoring a file: a label and two probabilities. Arguments: INPUT OUTPUT MODEL_JSON."""

import json
import sys

import joblib
import numpy as np
import pandas as pd

settings, model = json.loads(sys.argv[3]), joblib.load("model.joblib")
source, output = sys.argv[1:3]
table = pd.read_excel(source, engine="calamine") if source.endswith(".xlsx") else pd.read_csv(source)
probabilities = model.predict_proba(table[settings["fields"]].to_numpy())
table["prediction"] = np.where(probabilities[:, 1] >= settings["threshold"], "malignant", "benign")
table[["probability_benign", "probability_malignant"]] = probabilities
if output.endswith(".xlsx"):
    table.to_excel(output, engine="xlsxwriter", index=False)
else:
    table.to_csv(output, index=False)
