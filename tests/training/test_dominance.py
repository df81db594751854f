"""The summary and the card point to leaks that no check of a single column can prove."""

import numpy as np
import pandas as pd
import pytest

import logitserve
from logitserve.training.training_summary import describe_results


@pytest.mark.parametrize("class_count", [2, 3])
@pytest.mark.parametrize(("slopes", "expected"), [((0.5, 2, 0.5), "duration"), ((1, 1, 1), None)])
def test_a_dominant_field_is_named_with_a_question(slopes, expected, class_count):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(600, 3)), columns=["age", "duration", "balance"])
    labels = np.digitize(table @ slopes + rng.logistic(size=600), [0, 2][: class_count - 1])
    model = logitserve.train(table.assign(age=table.age * 1000, y=labels), target="y", terms="linear")
    assert model.artifact.dominant_field == expected
    for text in (describe_results(model.artifact), model.card):
        assert ("duration supplies far more of the fit" in text) == (expected is not None)


@pytest.mark.parametrize(("noise", "is_warned"), [(0, True), (1, False)])
def test_fields_that_together_give_the_label_get_a_warning(noise, is_warned):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.random((2000, 3)) < 0.2, columns=["killed", "injured", "admitted"]).astype(int)
    labels = table.sum(axis=1) + noise * rng.normal(size=2000) > 0.5
    notes = []
    model = logitserve.train(table.assign(y=labels), target="y", notify=notes.append)
    for text in (" ".join(map(str, notes)), model.card):
        assert ("together give almost every label" in text) == is_warned
