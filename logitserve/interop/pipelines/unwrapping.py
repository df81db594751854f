"""A fitted estimator as its transformers, its logistic regression and its threshold; and reading one from a file."""

import copy
import math
import os
import warnings
import zipfile
from dataclasses import dataclass
from typing import Any

import joblib
import numpy as np
import sklearn
import skops.io
from sklearn.exceptions import InconsistentVersionWarning
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression, LogisticRegressionCV
from sklearn.model_selection import (
    FixedThresholdClassifier,
    GridSearchCV,
    RandomizedSearchCV,
    TunedThresholdClassifierCV,
)
from sklearn.pipeline import Pipeline

from logitserve.exceptions import InputError, StorageError
from logitserve.interop.pipelines.tracing import is_passthrough, make_step_error
from logitserve.messages import Option
from logitserve.model.names import format_list
from logitserve.model.predictor import sigmoid

# Beyond skops' own defaults: what the supported steps hold, none of which runs code when it is built.
_TRUSTED_PREFIXES = (
    "numpy.dtype",
    "scipy.interpolate._bsplines.",
    "sklearn.compose._column_transformer.",
    "sklearn.metrics.",
    "sklearn.model_selection.",
    "sklearn.utils._metadata_requests.",
)


@dataclass(frozen=True)
class PipelineParts:
    transformers: list[Any]
    classifier: Any
    threshold: float = 0.5
    positive_index: int = 1  # in `classifier.classes_`
    samplers: tuple[str, ...] = ()  # the steps of an imbalanced-learn pipeline that act only while it is fitted

    @property
    def first_step(self) -> Any:
        """It knows the names and the number of the inputs."""
        step = [*self.transformers, self.classifier][0]
        while type(step) is Pipeline:
            step = next(each for _, each in step.steps if not is_passthrough(each))
        return step


def load_pipeline(path: str | os.PathLike[str]) -> tuple[Any, str | None]:
    """Return the pipeline, and the version of scikit-learn that saved it if that is another one.

    A joblib file is a pickle, so loading it runs its code. A skops file runs none.
    """
    with warnings.catch_warnings(record=True, action="always") as caught:
        try:
            pipeline = _load_skops(path) if zipfile.is_zipfile(path) else joblib.load(path)
        except OSError as error:
            raise StorageError(f"{path} cannot be read: {error.strerror or error}.") from None
        except InputError:
            raise
        except ModuleNotFoundError as error:
            raise InputError(f"{path} needs the module {error.name}. Install it beside logitserve.") from None
        except Exception as error:  # Unpickling may raise anything.
            failure = f"{path} cannot be loaded as a joblib or skops file"
            raise make_version_error(failure, error, _find_saved_version(caught)) from None
    return pipeline, _find_saved_version(caught)


def make_version_error(failure: str, error: Exception, saved_version: str | None) -> InputError:
    origin = f"It was saved by scikit-learn {saved_version}" if saved_version else "It may be from another release"
    return InputError(
        t"{failure} ({error}). {origin}, and logitserve has scikit-learn {sklearn.__version__}. "
        t"Fit and save it with {sklearn.__version__}, or import its coefficients with {Option('coefficients')}."
    )


def _find_saved_version(caught: list[warnings.WarningMessage]) -> str | None:
    messages = (each.message for each in caught)
    return next((m.original_sklearn_version for m in messages if isinstance(m, InconsistentVersionWarning)), None)


def _load_skops(path: str | os.PathLike[str]) -> Any:
    names = skops.io.get_untrusted_types(file=path)
    if untrusted := [name for name in names if not name.startswith(_TRUSTED_PREFIXES)]:
        raise InputError(f"{path} holds types that no supported step uses: {format_list(untrusted)}.")
    return skops.io.load(path, trusted=names)


def unwrap_estimator(estimator: Any) -> PipelineParts:
    if type(estimator) is Pipeline or type(estimator).__module__ == "imblearn.pipeline":
        *steps, last = [step for _, step in estimator.steps]
        parts = unwrap_estimator(last)
        samplers = [step for step in steps if hasattr(step, "fit_resample")]
        transformers = [step for step in steps if step not in samplers and not is_passthrough(step)]
        return copy.replace(
            parts,
            transformers=[*transformers, *parts.transformers],
            samplers=(*(type(step).__name__ for step in samplers), *parts.samplers),
        )
    if type(estimator) is FrozenEstimator:
        return unwrap_estimator(estimator.estimator)
    if type(estimator) in (GridSearchCV, RandomizedSearchCV):
        if not hasattr(estimator, "best_estimator_"):
            raise InputError(f"The {type(estimator).__name__} has no best_estimator_. Fit it with refit=True.")
        return unwrap_estimator(estimator.best_estimator_)
    if type(estimator) in (FixedThresholdClassifier, TunedThresholdClassifierCV):
        return _unwrap_threshold(estimator)
    if type(estimator) not in (LogisticRegression, LogisticRegressionCV):
        raise make_step_error(f"{type(estimator).__name__} is not supported.", estimator)
    if not hasattr(estimator, "coef_"):
        raise InputError(f"The {type(estimator).__name__} is not fitted. Call fit first.")
    return PipelineParts([], estimator)


def _unwrap_threshold(wrapper: Any) -> PipelineParts:
    parts = unwrap_estimator(getattr(wrapper, "estimator_", wrapper.estimator))
    attribute = "threshold" if type(wrapper) is FixedThresholdClassifier else "best_threshold_"
    threshold = getattr(wrapper, attribute, "auto")
    if threshold == "auto":
        threshold = 0.5
    elif wrapper.response_method == "decision_function":
        threshold = sigmoid(np.array(threshold))

    # The tuned wrapper does not publish its positive class, but predicts it for every row at the lowest threshold.
    probe = copy.copy(wrapper)
    probe.estimator_ = parts.classifier
    setattr(probe, attribute, -math.inf)
    positive = probe.predict(np.zeros((1, parts.classifier.n_features_in_)))[0]
    return copy.replace(
        parts, threshold=float(threshold), positive_index=parts.classifier.classes_.tolist().index(positive)
    )
