import json
import math
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from logitserve.app.codecs import json_text

TEXT = st.text('",[]{}\\Na é', max_size=8)
VALUES = st.recursive(
    st.none() | st.integers() | TEXT | st.just(math.nan),
    lambda children: st.lists(children, max_size=3) | st.dictionaries(TEXT, children, max_size=3),
    max_leaves=8,
)


@given(st.lists(VALUES, min_size=1, max_size=5), st.integers(1, 40))
def test_separators_divide_an_array_into_its_elements(elements, window_bytes):
    text = json.dumps(elements, ensure_ascii=False).encode()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(json_text, "WINDOW_BYTES", window_bytes)
        boundaries = [0, *np.concatenate(list(json_text.iterate_separators(text))), len(text) - 1]
    found = [text[start + 1 : end].strip().decode() for start, end in pairwise(boundaries)]
    assert found == [json.dumps(element, ensure_ascii=False) for element in elements]


@given(VALUES, TEXT)
def test_only_nan_literals_become_null(value, text):
    document = json.dumps([value, f"{text}NaN", math.nan])
    expected = json.loads(document, parse_constant=lambda _: None)
    assert json.loads(json_text.replace_nan_literals(document.encode())) == expected


def test_punctuation_in_strings_is_not_counted():
    assert json_text.count_values(rb'[{"a,[{": "\\", "b": "\",{"}, [], 1]') == (3, 3)
