"""Usage: fit_model.py TABLE TERMS OUTPUT. The last column of the table is the label."""

import sys

import joblib
import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import SplineTransformer

path, terms, output = sys.argv[1:]
table = np.loadtxt(path, delimiter=",")
model = LogisticRegression(max_iter=1000)
if terms == "auto":  # Piecewise-linear curves, and no interactions.
    model = make_pipeline(SplineTransformer(n_knots=16, degree=1, knots="quantile"), model)
joblib.dump(model.fit(table[:, :-1], table[:, -1].astype(int).astype(str)), output)
