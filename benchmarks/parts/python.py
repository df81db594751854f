"""`model.predict` beside the scikit-learn Pipeline with the same kinds of terms, in one process."""

import time
from collections.abc import Callable, Iterator
from functools import partial
from statistics import median
from typing import Any

from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, SplineTransformer, StandardScaler

import logitserve
from benchmarks.synthetic_models import ADDITIVE, LINEAR, MIXED, SyntheticModel
from benchmarks.workspace import Table

_MODELS = {"20 numbers": LINEAR, "4 numbers, 5 categories, missing values": MIXED, "20 numbers, splines": ADDITIVE}
_TURN_COUNT = 5


def run_benchmark() -> Iterator[Table]:
    fitted = {title: (synthetic, *_fit_models(synthetic)) for title, synthetic in _MODELS.items()}
    for row_count, call_count in ((1, 100), (1_000_000, 1)):
        table = [
            [f"Rows: {row_count:,}", "DataFrame", "logitserve, ms", "Pipeline, ms", "Pipeline's time / logitserve's"]
        ]
        for title, (synthetic, model, pipeline) in fitted.items():
            rows = synthetic.make_features(row_count, seed=1)
            for library, frame in (("pandas", rows.to_pandas()), ("polars", rows)):
                calls = partial(model.predict, frame), partial(pipeline.predict_proba, frame)
                turns = [[_time_calls(call, call_count) for call in calls] for _ in range(_TURN_COUNT)]
                times = [f"{1000 * median(seconds):,.2f}" for seconds in zip(*turns, strict=True)]
                table.append([title, library, *times, f"{median(theirs / ours for ours, theirs in turns):.2f}x"])
        yield table


def _fit_models(synthetic: SyntheticModel) -> tuple[logitserve.Model, Any]:
    """The Pipeline has no interactions, and gives only probabilities: no label, interval, warning or row error."""
    table = synthetic.make_table()
    model = logitserve.train(table, target="y", terms=synthetic.terms, notify=lambda note: None)
    features, count = table.drop("y").to_pandas(), synthetic.number_count
    steps = [SimpleImputer()] if synthetic.category_count else []
    steps.append(StandardScaler() if synthetic.terms == "linear" else SplineTransformer(n_knots=8, degree=1))
    if synthetic.category_count:
        numbers, categories = list(features.columns[:count]), list(features.columns[count:])
        steps = [make_column_transformer((make_pipeline(*steps), numbers), (OneHotEncoder(), categories))]
    pipeline = make_pipeline(*steps, LogisticRegression(max_iter=1000)).fit(features, table["y"].to_numpy())
    for probabilities in (model.predict(features)["probability_1"], pipeline.predict_proba(features)[:, 1]):
        assert roc_auc_score(table["y"].to_numpy(), probabilities) > 0.6  # well above chance
    return model, pipeline


def _time_calls(call: Callable[[], object], call_count: int) -> float:
    started = time.perf_counter()
    for _ in range(call_count):
        call()
    return (time.perf_counter() - started) / call_count
