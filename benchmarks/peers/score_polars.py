"""One streaming polars query, with no validation. Arguments: INPUT OUTPUT MODEL_JSON.

It adds a label and two probabilities and, if the model has a covariance matrix, the 95% interval.
"""

import json
import sys

import polars as pl

settings = json.loads(sys.argv[3])
design = [pl.lit(1.0), *(pl.col(name).cast(pl.Float64) for name in settings["fields"])]


def multiply_design(weights: list[float]) -> pl.Expr:
    return pl.sum_horizontal(column * weight for column, weight in zip(design, weights, strict=True))


def apply_sigmoid(logit: pl.Expr) -> pl.Expr:
    return 1 / (1 + (-logit).exp())


logit = pl.col("logit")
is_malignant = apply_sigmoid(logit) >= settings["threshold"]
query = (
    pl.scan_csv(sys.argv[1])
    .with_columns(logit=multiply_design(settings["weights"]))
    .with_columns(
        prediction=pl.when(is_malignant).then(pl.lit("malignant")).otherwise(pl.lit("benign")),
        probability_benign=apply_sigmoid(-logit),
        probability_malignant=apply_sigmoid(logit),
    )
)
if covariance := settings.get("covariance"):
    variance = pl.sum_horizontal(column * multiply_design(row) for column, row in zip(design, covariance, strict=True))
    query = query.with_columns(margin=1.959963984540054 * variance.sqrt()).with_columns(
        low_malignant=apply_sigmoid(logit - pl.col("margin")), high_malignant=apply_sigmoid(logit + pl.col("margin"))
    )
query.drop("logit", "margin", strict=False).sink_csv(sys.argv[2])
