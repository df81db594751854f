"""A stored model as a fitted scikit-learn classifier."""

import json
from contextlib import suppress
from functools import cached_property
from typing import Any, Self

import numpy as np
import polars as pl
from sklearn.base import BaseEstimator, ClassifierMixin

from logitserve.exceptions import InputError
from logitserve.model.artifact import ModelArtifact
from logitserve.model.features import Floats
from logitserve.model.names import format_list
from logitserve.model.predictor import Predictions, Predictor
from logitserve.scoring.layout import list_expected_names, match_columns
from logitserve.tables.options import ReadOptions
from logitserve.tables.sources import open_table


class LogitserveClassifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """Takes a DataFrame, whose columns are matched by name, or an array with the features in order."""

    def __init__(self, artifact: ModelArtifact) -> None:
        self.artifact = artifact

    def __repr__(self, N_CHAR_MAX: int = 700) -> str:
        return f"<LogitserveClassifier {self.artifact.name}>"

    def __sklearn_is_fitted__(self) -> bool:
        return True

    @property
    def classes_(self) -> Any:
        """Numbers or booleans where every class is one, as a DataFrame reads them from the training table."""
        names = self.artifact.classes
        if not self.artifact.has_text_classes:
            with suppress(ValueError, TypeError):
                labels = [json.loads(name.lower()) for name in names]
                if len(set(map(float, labels))) == len(names) and not any(isinstance(each, str) for each in labels):
                    return np.array(labels)
        return np.array(names)

    @property
    def feature_names_in_(self) -> Any:
        return np.array([feature.name for feature in self.artifact.features], dtype=object)

    @property
    def n_features_in_(self) -> int:
        return len(self.artifact.features)

    def fit(self, X: Any, y: Any = None) -> Self:
        """Changes nothing, as for scikit-learn's `FrozenEstimator`."""
        return self

    def predict(self, X: Any) -> Any:
        """The class of each row, at the model's threshold."""
        return self.classes_[self._predict_rows(X).predicted]

    def predict_proba(self, X: Any) -> Floats:
        return self._predict_rows(X).probabilities

    @cached_property
    def _predictor(self) -> Predictor:
        return Predictor(self.artifact)

    def _predict_rows(self, X: Any) -> Predictions:
        model, chunks = self.artifact, []
        with open_table(self._to_frame(X), ReadOptions(), list_expected_names(model.features)) as table:
            layout = match_columns(table, model.features, model.target, model.spellings)
            for batch in table.batches:
                values, errors = layout.read_values(batch)
                if (invalid_rows := errors.is_not_null().arg_true()).len():
                    raise InputError(f"{batch.locate(invalid_rows[0])}: {errors[invalid_rows[0]]}")
                chunks.append(values)
        return self._predictor.predict(np.concatenate(chunks), intervals=False)

    def _to_frame(self, X: Any) -> Any:
        if any(isinstance(name, str) for name in getattr(X, "columns", [])):
            return X
        names = self.feature_names_in_.tolist()
        array = X if isinstance(X, np.ndarray) else np.array(X, dtype=object)
        if array.ndim != 2 or array.shape[1] != len(names):
            raise InputError(f"X has shape {array.shape}, but must have one column for each of: {format_list(names)}.")
        if array.dtype != object:
            return pl.DataFrame(array, schema=names, orient="row")
        import pandas as pd

        return pd.DataFrame(array, columns=names)
