import math
from datetime import date, timedelta

from logitserve.app.codecs.json_decoder import RowDecoder
from logitserve.model.features import Date


def test_cached_days_decode_alike_and_the_cache_is_bounded():
    decoder = RowDecoder([Date(name="visit", label="Visit")])
    days = [(date(1970, 1, 1) + timedelta(offset)).isoformat() for offset in range(12_000)]
    padded = "1970-01-02" + " " * 1000
    rows = [(cell, None) for cell in [padded, "2023-02-29", *days]]
    expected = [86_400, math.inf, *range(0, 12_000 * 86_400, 86_400)]
    for _ in range(2):
        assert decoder.build_values(rows)[0][:, 0].tolist() == expected
    cache = decoder.value_maps[0]
    assert days[0] in cache
    assert padded not in cache
    assert len(cache) == 10_000
