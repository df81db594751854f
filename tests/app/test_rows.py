"""The JSON decoder and serializer, on random models, against the validator and the predictor themselves."""

import json
import math
from functools import cache
from pathlib import Path

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from logitserve.app.codecs.json_rows import ArrayCodec
from logitserve.app.inference import InferenceOptions
from logitserve.app.limits.capacity import Capacity
from logitserve.app.pipeline import iterate_steps
from logitserve.app.registry.loaded_model import LoadedModel
from logitserve.app.settings import Settings
from logitserve.store.versions import StoredModel
from tests.model.random_models import make_model

ODD_VALUES = [None, True, False, 0, 1, 2.5, -1e101, 10**400, math.nan, math.inf, "", " ", "1", "true", "%b", [1], {}]


@cache
def load_random_model(seed):
    loaded = LoadedModel(StoredModel(make_model(seed), Path("0123456789ab")))
    loaded.rows_per_step = 3
    return loaded


@st.composite
def draw_rows(draw, model):
    changes = st.dictionaries(st.sampled_from(list(model.example)), st.sampled_from(ODD_VALUES), max_size=2)
    ids = st.fixed_dictionaries({}, optional={"id": st.sampled_from([7, "%b,\n"])})
    return [model.example | draw(changes) | draw(ids) for _ in range(draw(st.integers(1, 8)))]


@given(st.integers(0, 15), st.booleans(), st.data())
def test_each_result_is_what_the_validator_and_the_predictor_give(seed, explain, data):
    loaded = load_random_model(seed)
    model, rows = loaded.model, data.draw(draw_rows(loaded.model))
    capacity = Capacity(Settings())
    codec = ArrayCodec(loaded, InferenceOptions(model.threshold, explain), json.dumps(rows).encode(), capacity)
    list(iterate_steps(codec, capacity, []))

    for row, result in zip(rows, json.loads(codec.build_response().body)["results"], strict=True):
        values, is_invalid = loaded.predictor.validator.validate(
            np.array([[f.decode_json(row[f.name]) for f in model.features]])
        )
        assert result.get("id") == row.get("id")
        invalid_fields = [model.features[index].name for index in np.flatnonzero(is_invalid)]
        assert [problem["loc"][2] for problem in result.get("error", [])] == invalid_fields
        assert ("error" in result) == bool(invalid_fields)
        if not invalid_fields:
            expected = loaded.predictor.predict(values)
            assert result["prediction"] == model.classes[expected.predicted[0]]
            assert result["probabilities"] == dict(zip(model.classes, expected.probabilities[0], strict=True))
            assert np.ravel(list(result["intervals"].values())).tolist() == expected.intervals[0].tolist()
            assert result["warnings"] == [loaded.predictor.warnings[index] for index in expected.find_warnings()[1]]
            if explain:
                contributions = list(result["explanation"]["contributions"].values())
                assert contributions == loaded.predictor.explain(expected).contributions[0].tolist()
