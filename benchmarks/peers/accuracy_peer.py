"""Usage: accuracy_peer.py boosting|ebm|skrub TABLE.parquet. Prints the held-out log-loss and CPU seconds of a fit."""

import json
import sys
import time

import numpy as np
import pandas as pd
from sklearn.metrics import log_loss


def create_estimator(peer):
    if peer == "ebm":
        from interpret.glassbox import ExplainableBoostingClassifier

        return ExplainableBoostingClassifier(outer_bags=4, n_jobs=1)
    if peer == "skrub":
        from skrub import tabular_pipeline

        return tabular_pipeline(create_estimator("boosting"))  # TableVectorizer, with its settings for trees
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
probabilities, seconds = np.empty(len(frame)), []
for fold in folds.unique():
    estimator, is_test = create_estimator(peer), folds == fold
    start = time.process_time()
    estimator.fit(frame[~is_test], labels[~is_test])
    seconds.append(time.process_time() - start)
    probabilities[is_test] = estimator.predict_proba(frame[is_test])[:, 1]
print(json.dumps({"log_loss": log_loss(labels, probabilities), "seconds": np.mean(seconds)}))
