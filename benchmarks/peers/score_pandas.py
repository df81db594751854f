"""The usual script for scoring a file: a label and two probabilities. Arguments: INPUT OUTPUT MODEL_JSON."""

import json
import sys

import joblib
import numpy as np
import pandas as pd

settings, model = json.loads(sys.argv[3]), joblib.load("model.joblib")
table = pd.read_csv(sys.argv[1])
probabilities = model.predict_proba(table[settings["fields"]].to_numpy())
table["prediction"] = np.where(probabilities[:, 1] >= settings["threshold"], "malignant", "benign")
table[["probability_benign", "probability_malignant"]] = probabilities
table.to_csv(sys.argv[2], index=False)
