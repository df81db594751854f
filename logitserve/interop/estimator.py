"""`estimator.joblib`: a pickle of one call, which builds a scikit-learn classifier from the model's JSON document.

It holds no object of scikit-learn or numpy, so it is tied to no version of either, and writing it imports neither.
"""

import json
import pickle
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from logitserve.model.artifact import ModelArtifact
from logitserve.store.migrations import migrate_document

if TYPE_CHECKING:
    from logitserve.interop.classifier import LogitserveClassifier


def dump_estimator(model: ModelArtifact) -> bytes:
    return pickle.dumps(_EstimatorRecipe(model.model_dump_json()), protocol=5)


def load_estimator(document: str) -> LogitserveClassifier:
    """Stored files refer to this function by its module and name, so neither may change."""
    from logitserve.interop.classifier import LogitserveClassifier

    return LogitserveClassifier(ModelArtifact.model_validate(migrate_document(json.loads(document))))


@dataclass(frozen=True)
class _EstimatorRecipe:
    document: str

    def __reduce__(self) -> tuple[Any, ...]:
        return load_estimator, (self.document,)
