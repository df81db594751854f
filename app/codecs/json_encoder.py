"""Predictions as JSON.

Building nested dicts would cost more than validating and predicting. So all the numbers are written in one call,
and the commas between them are replaced by the keys, which are serialized once for the model.
"""

from collections.abc import Iterable, Sequence
from operator import add

import numpy as np
import orjson

from logitserve.model.predictor import Predictions, Predictor
from logitserve.model.reasons import MIN_CONTRIBUTION
from logitserve.protocol import RowId

# Serialized JSON holds no control character, so one can stand for a number in a template.
_NUMBER = b"\x00"
_BYTES_PER_NUMBER = 16
_EXPLANATION_START = b'%b,"explanation":{"class":%b,"versus":%b,"baseline":'


class PredictionSerializer:
    def __init__(self, predictor: Predictor, version: str) -> None:
        model = predictor.model
        self._predictor = predictor
        self.classes = [orjson.dumps(name) for name in model.classes]
        self.class_list = orjson.dumps(model.classes).decode()
        self._warnings = [orjson.dumps(warning) for warning in predictor.warnings]
        self._provenance = orjson.dumps({"model": model.name, "version": version})[1:-1]

        probabilities = _make_object(model.classes, _NUMBER)
        intervals = _make_object(predictor.interval_classes, b"[%b,%b]" % (_NUMBER, _NUMBER))
        template = b'"probabilities":%b,"intervals":%b,"warnings":[' % (probabilities, intervals)
        first_key, *self._keys, self._before_warnings = template.split(_NUMBER)
        self._starts = [b'"prediction":%b,%b' % (name, first_key) for name in self.classes]
        contributions = _make_object((feature.name for feature in model.features), _NUMBER)
        self._contribution_keys = (b',"contributions":' + contributions).split(_NUMBER)[:-1]
        self._has_points, self._adverse = model.points is not None, b',"adverse":' + orjson.dumps(model.adverse_class)
        self._reason_starts = [
            orjson.dumps({"field": feature.name, "reason": text})[:-1] + b',"contribution":'
            for feature, text in zip(model.features, model.reason_texts, strict=True)
        ]

    def serialize_provenance(self, threshold: float | None) -> bytes:
        """Members of a JSON object, without the braces."""
        return b'"threshold":%b,%b' % (orjson.dumps(threshold), self._provenance)

    def estimate_row_size(self, explain: bool) -> int:
        """In bytes, and on the low side."""
        keys = [*self._keys, *self._contribution_keys] if explain else self._keys
        return sum(map(len, keys)) + _BYTES_PER_NUMBER * len(keys)

    def serialize_lines(
        self,
        predictions: Predictions,
        ids: Sequence[RowId | None] | None,
        *,
        explain: bool,
        reason_count: int,
        last_members: bytes,
    ) -> bytes:
        """Return a line for each row, with a JSON object that ends in `last_members`."""
        row_count = len(predictions.predicted)
        if not row_count:
            return b""
        numbers, keys = [predictions.probabilities, predictions.intervals], self._keys
        separator = last_members + b"}\n{"
        suffix = b"" if explain else separator
        if reason_count or self._has_points:
            decisions = self._serialize_decisions(predictions, reason_count, suffix)
            ends = list(map(add, self._serialize_warnings(predictions, b""), decisions, strict=True))
        else:
            ends = self._serialize_warnings(predictions, suffix)
        if explain:
            explanation, get_class = self._predictor.explain(predictions), self.classes.__getitem__
            numbers += explanation.baseline[:, None], explanation.contributions
            classes = map(get_class, explanation.subject.tolist()), map(get_class, explanation.versus.tolist())
            baseline_keys = map(_EXPLANATION_START.__mod__, zip(ends, *classes, strict=True))
            keys, ends = [*keys, b"", *self._contribution_keys], [b"}}" + separator] * row_count
        starts = map(self._starts.__getitem__, predictions.predicted.tolist())
        if ids is not None:
            starts = map(add, map(serialize_id, ids), starts, strict=True)

        # One piece of text precedes each number. The first piece of a row also ends the previous row.
        pieces, stride = [b"", *keys] * row_count, len(keys) + 1
        pieces[::stride] = map(add, [b"{", *ends], starts, strict=False)
        if explain:
            pieces[len(self._keys) + 1 :: stride] = baseline_keys
        pieces.append(ends[-1].removesuffix(b"{"))
        text = orjson.dumps(np.concatenate(numbers, axis=1).ravel(), option=orjson.OPT_SERIALIZE_NUMPY)
        return (b"%%b%b%%b" % text[1:-1].replace(b",", b"%b")) % tuple(pieces)

    def _serialize_decisions(self, predictions: Predictions, reason_count: int, suffix: bytes) -> list[bytes]:
        """For each row, its points, its reasons and the adverse class, and `suffix`."""
        end, starts = self._adverse + suffix, self._reason_starts
        texts = [end] * len(predictions.predicted)
        if reason_count:
            reasons = self._predictor.find_reasons(predictions, reason_count)
            # orjson writes numbers ten times as fast as `repr`.
            numbers = orjson.dumps(reasons.contributions, option=orjson.OPT_SERIALIZE_NUMPY)[2:-2].split(b"],[")
            rows = zip(reasons.fields.tolist(), numbers, reasons.contributions.tolist(), strict=True)
            for row, (fields, text, contributions) in enumerate(rows):
                listed = zip(fields, text.split(b","), contributions, strict=True)
                objects = [starts[field] + number + b"}" for field, number, each in listed if each > MIN_CONTRIBUTION]
                texts[row] = b',"reasons":[%b]%b' % (b",".join(objects), end)
        if self._has_points:
            points = self._predictor.compute_points(predictions).tolist()
            texts = list(map(b',"points":%r%b'.__mod__, zip(points, texts, strict=True)))
        return texts

    def _serialize_warnings(self, predictions: Predictions, suffix: bytes) -> list[bytes]:
        """For each row, the text from its last interval to the end of its warnings, and `suffix`."""
        texts = [b"%b]%b" % (self._before_warnings, suffix)] * len(predictions.predicted)
        if predictions.warning_mask is not None:
            row_warnings: dict[int, list[bytes]] = {}
            rows, indices = predictions.find_warnings()
            for row, index in zip(rows.tolist(), indices.tolist(), strict=True):
                row_warnings.setdefault(row, []).append(self._warnings[index])
            for row, warnings in row_warnings.items():
                texts[row] = b"%b%b]%b" % (self._before_warnings, b",".join(warnings), suffix)
        return texts


def serialize_id(row_id: RowId | None) -> bytes:
    """The first member of a row's result, with its comma."""
    return b"" if row_id is None else b'"id":%b,' % orjson.dumps(row_id)


def _make_object(names: Iterable[str], value: bytes) -> bytes:
    return b"{%b}" % b",".join(orjson.dumps(name) + b":" + value for name in names)
