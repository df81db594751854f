"""A stored version, with all that a request needs of it."""

import numpy as np

from logitserve.app.codecs.json_decoder import RowDecoder
from logitserve.app.codecs.json_encoder import PredictionSerializer
from logitserve.app.codecs.row_problems import RowInspector
from logitserve.model.predictor import Predictor
from logitserve.store.versions import StoredModel

# Rough costs in nanoseconds. They only decide how work is divided, never a result.
_STEP_COST = 2_000_000
_FEATURE_COST, _CLASS_COST, _CELL_COST = 100, 300, 2


class LoadedModel:
    def __init__(self, stored: StoredModel) -> None:
        model = stored.model
        self.model, self.version, self.directory = model, stored.version, stored.directory
        self.feature_indices = {feature.name: index for index, feature in enumerate(model.features)}
        self.predictor = Predictor(model)
        self.decoder = RowDecoder(model.features)
        self.inspector = RowInspector(model.features, self.decoder, self.predictor.validator)
        self.serializer = PredictionSerializer(self.predictor, stored.version)
        # For each feature, the value that stands for an unseen level. None if no feature has one.
        unseen = [feature.unseen_index or np.nan for feature in model.features]
        self.unseen_indices = None if np.isnan(unseen).all() else np.array(unseen)
        row_cost = (
            _FEATURE_COST * len(model.features)
            + _CLASS_COST * len(model.classes)
            + _CELL_COST * self.predictor.cells_per_row
        )
        # The rows that can be predicted between two turns of the event loop.
        self.rows_per_step = max(1, _STEP_COST // row_cost)
        self.estimated_bytes = 0 if model.covariance is None else 16 * self.predictor.weights.size**2
