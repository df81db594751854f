"""Usage: accuracy_peer.py PEER TABLE.parquet. Prints the held-out log-loss and the CPU seconds of one fit."""

import json
import sys
import time

import numpy as np
import pandas as pd
from sklearn.metrics import log_loss
from sklearn.model_selection import train_test_split


def create_scorecard(frame):
    """optbinning's monotone bins, and a logistic regression on their weights of evidence."""
    from optbinning import BinningProcess
    from sklearn.linear_model import LogisticRegression
    from sklearn.pipeline import make_pipeline

    numbers = list(frame.select_dtypes("number"))
    binning = BinningProcess(
        list(frame),
        categorical_variables=[name for name in frame if name not in numbers],
        binning_fit_params={name: {"monotonic_trend": "auto_asc_desc"} for name in numbers},
        binning_transform_params={name: {"metric_missing": "empirical"} for name in frame},
    )
    return make_pipeline(binning, LogisticRegression(max_iter=1000))


class StoppedLightGBM:
    """LightGBM's defaults, with early stopping on 15% of the rows."""

    def __init__(self):
        import lightgbm

        self._estimator = lightgbm.LGBMClassifier(n_estimators=2000, n_jobs=1, verbose=-1)
        self._stopping = lightgbm.early_stopping(50, verbose=False)
        self.predict_proba = self._estimator.predict_proba

    def fit(self, frame, labels):
        rows, held_rows, own_labels, held_labels = train_test_split(frame, labels, test_size=0.15, random_state=0)
        self._estimator.fit(rows, own_labels, eval_set=[(held_rows, held_labels)], callbacks=[self._stopping])


def create_estimator(peer, frame):
    if peer == "optbinning":
        return create_scorecard(frame)
    if peer == "catboost":
        from catboost import CatBoostClassifier

        categories = list(frame.select_dtypes("category"))
        return CatBoostClassifier(cat_features=categories, thread_count=1, verbose=False, allow_writing_files=False)
    if peer == "lightgbm":
        return StoppedLightGBM()
    if peer == "skrub":
        from skrub import tabular_pipeline

        return tabular_pipeline(create_estimator("boosting", frame))  # TableVectorizer, with its settings for trees
    from sklearn.ensemble import HistGradientBoostingClassifier

    return HistGradientBoostingClassifier(
        learning_rate=0.05,
        max_iter=1000,
        max_leaf_nodes=12,
        early_stopping=True,
        validation_fraction=0.15,
        n_iter_no_change=20,
        random_state=0,
    )


peer, path = sys.argv[1:]
frame = pd.read_parquet(path)
labels, folds = frame.pop("y"), frame.pop("fold")
if peer != "skrub":  # skrub takes the raw table.
    frame = frame.astype(dict.fromkeys(frame.select_dtypes(exclude=["number", "bool"]), "category"))
if peer == "catboost":  # It rejects a missing level.
    for name in frame.select_dtypes("category"):
        frame[name] = frame[name].cat.add_categories("(missing)").fillna("(missing)")
probabilities, seconds = np.empty(len(frame)), []
for fold in folds.unique():
    estimator, is_test = create_estimator(peer, frame), folds == fold
    start = time.process_time()
    estimator.fit(frame[~is_test], labels[~is_test])
    seconds.append(time.process_time() - start)
    probabilities[is_test] = estimator.predict_proba(frame[is_test])[:, 1]
print(json.dumps({"log_loss": log_loss(labels, probabilities), "seconds": np.mean(seconds)}))
