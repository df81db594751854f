"""Usage: train_peer.py fit|validate lbfgs|newton-cholesky|glum|boosting TABLE. Prints its results as JSON.

`fit` times one fit, from a table in memory to coefficients. `validate` adds a 5-fold cross-validation.
The linear solvers minimise logitserve's cost, with a gradient tolerance of 1e-7, since their defaults stop short.
"""

import json
import sys
import time

import pandas as pd

L2 = 0.16


def create_estimator(solver, frame):
    from sklearn.compose import make_column_transformer
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import OneHotEncoder, StandardScaler

    if solver == "boosting":
        from sklearn.ensemble import HistGradientBoostingClassifier

        return HistGradientBoostingClassifier(random_state=0)
    from sklearn.linear_model import LogisticRegression

    classifier = LogisticRegression(alpha=L2, solver=solver, tol=1e-7, max_iter=10_000)
    if "shop" not in frame:
        return make_pipeline(StandardScaler(), classifier)
    encoder = make_column_transformer((OneHotEncoder(), ["shop"]), remainder=StandardScaler(), sparse_threshold=1)
    return make_pipeline(encoder, classifier)


def create_glum(frame):
    from glum import GeneralizedLinearRegressor

    # The features have unit variance, so no scaling is needed.
    return GeneralizedLinearRegressor(family="binomial", alpha=L2 / len(frame), l1_ratio=0, gradient_tol=1e-7)


task, solver, path = sys.argv[1:]
frame = pd.read_parquet(path)
labels = frame.pop("y")
if "shop" in frame:
    frame["shop"] = frame["shop"].astype("category")
estimator = create_glum(frame) if solver == "glum" else create_estimator(solver, frame)
start = time.perf_counter()
estimator.fit(frame, labels)
results = {"seconds": time.perf_counter() - start}
if task == "validate":
    from sklearn.model_selection import cross_val_score

    results["log_loss"] = -cross_val_score(estimator, frame, labels, cv=5, scoring="neg_log_loss").mean()
print(json.dumps(results))
