"""Fit the usual pipeline on TABLE, with whichever scikit-learn this environment has, and save it.

Usage: interop_pipeline.py TABLE OUTPUT, where OUTPUT is a .joblib file or the directory of an MLflow model.
"""

import sys

import joblib
import pandas as pd
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

table, output = pd.read_csv(sys.argv[1]), sys.argv[2]
labels, numbers = table.pop("y"), list(table.select_dtypes("number"))
columns = make_column_transformer(
    (make_pipeline(SimpleImputer(), StandardScaler()), numbers), remainder=OneHotEncoder(handle_unknown="ignore")
)
pipeline = make_pipeline(columns, LogisticRegression(solver="newton-cholesky", tol=1e-10)).fit(table, labels)
if output.endswith(".joblib"):
    joblib.dump(pipeline, output)
else:
    import mlflow.sklearn

    mlflow.sklearn.save_model(
        pipeline, output, pyfunc_predict_fn="predict_proba", pip_requirements=[], serialization_format="cloudpickle"
    )
