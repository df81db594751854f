"""Train a logistic-regression model from a table, and serve it as a typed REST API."""

from importlib import import_module
from typing import TYPE_CHECKING

from logitserve.exceptions import (
    AuthenticationError,
    CorruptModelError,
    InputError,
    LimitExceededError,
    LogitserveError,
    LogitserveWarning,
    NotFoundError,
    OptionError,
    RequestTimeoutError,
    ServiceUnavailableError,
    StorageError,
    UnsupportedFormatError,
)

if TYPE_CHECKING:
    from logitserve.api.importing import import_coefficients, import_sklearn
    from logitserve.api.model import Model, load_model
    from logitserve.api.training import inspect_table, train
    from logitserve.client.http_client import Client
    from logitserve.training.estimators.additive import AdditiveLogisticClassifier

__all__ = [
    "AdditiveLogisticClassifier",
    "AuthenticationError",
    "Client",
    "CorruptModelError",
    "InputError",
    "LimitExceededError",
    "LogitserveError",
    "LogitserveWarning",
    "Model",
    "NotFoundError",
    "OptionError",
    "RequestTimeoutError",
    "ServiceUnavailableError",
    "StorageError",
    "UnsupportedFormatError",
    "import_coefficients",
    "import_sklearn",
    "inspect_table",
    "load_model",
    "train",
]

# These are imported on first use, because their modules import numpy.
_LAZY_MODULES = {
    "AdditiveLogisticClassifier": "training.estimators.additive",
    "Client": "client.http_client",
    "Model": "api.model",
    "import_coefficients": "api.importing",
    "import_sklearn": "api.importing",
    "inspect_table": "api.training",
    "load_model": "api.model",
    "train": "api.training",
}


if not TYPE_CHECKING:  # A type checker would otherwise accept any misspelt name.

    def __getattr__(name: str) -> object:
        if name not in _LAZY_MODULES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"{__name__}.{_LAZY_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
