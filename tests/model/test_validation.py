import math

import numpy as np
import pytest

from logitserve.model.encoding import Imputer
from logitserve.model.features import Category, Number
from logitserve.model.predictor import Predictor
from logitserve.model.terms import Linear, SpecialCodes
from logitserve.model.validation import Validator
from tests.model.random_models import replace_terms

COUNT = Number(name="count", label="count", whole=True, minimum=0, maximum=10, missing=["-9"], nullable=True)
WEIGHT = Number(name="weight", label="weight")
KIND = Category(name="kind", label="kind", levels=["a", "1"], reference="a")
FLAG = Category(type="boolean", name="flag", label="flag", levels=["false", "true"], reference="false", nullable=True)
FEATURES = [COUNT, WEIGHT, KIND, FLAG]


@pytest.mark.parametrize(
    ("feature", "value", "expected"),
    [
        *((COUNT, value, None) for value in (0, 10.0, 3 + 1e-12, None, -9)),
        (COUNT, 2.5, "multiple_of"),
        (COUNT, -1, "greater_than_equal"),
        (COUNT, 11, "less_than_equal"),
        *((COUNT, value, "float_type") for value in (True, "5", math.inf, 10**400, [1])),
        (WEIGHT, -1e100, None),
        (WEIGHT, 1e101, "less_than_equal"),
        (WEIGHT, None, "float_type"),
        *((KIND, value, None) for value in (" A ", 1, 1.0)),
        *((KIND, value, "enum") for value in ("b", "", None, True)),
        *((FLAG, value, None) for value in (True, None, "")),
        *((FLAG, value, "enum") for value in (1, "true")),
    ],
)
def test_a_value_is_accepted_or_has_its_violation(feature, value, expected):
    values, index = np.zeros((2, len(FEATURES))), FEATURES.index(feature)
    values[1, index] = feature.decode_json(value)
    values, is_invalid = Validator(FEATURES).validate(values)
    assert np.argwhere(is_invalid).tolist() == ([] if expected is None else [[1, index]])
    assert expected is None or feature.find_violation(values[1, index]).type == expected


@pytest.mark.parametrize(
    ("value", "expected"), [(0.5, []), (-7, []), (30, ["out_of_range"]), (None, ["imputed"]), (0, None), (-6, None)]
)
def test_a_code_is_valid_and_a_logarithm_needs_a_positive_number(value, expected):
    dose = Number(name="d", label="d", nullable=True, transform="log", special=[-7], training_range=(0.1, 20))
    terms = [Linear(field="d", clip=np.log([0.1, 20])), SpecialCodes(field="d", codes=[-7])]
    predictor = Predictor(replace_terms([dose], terms, imputers=[Imputer(field="d", mean=0)], example={"d": 1}))
    predictions, is_rejected = predictor.predict_valid_rows(np.array([[dose.decode_json(value)], [0.1], [20]]))
    warnings = [predictor.warnings[index]["type"] for index in predictions.find_warnings()[1]]
    assert (warnings if is_rejected is None else None) == expected
    assert dose.expectation == "a number above 0, or a code (-7)"
