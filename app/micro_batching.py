"""Predicting thirty rows costs little more than predicting one, so single rows that arrive together share a call."""

import asyncio
from collections.abc import Callable, Hashable, Sequence
from typing import Any

from logitserve.app.inference import Inference, Observer
from logitserve.app.registry.loaded_model import LoadedModel

type BatchFunction[Item, Result, Options] = Callable[
    [LoadedModel, list[Item], Options], tuple[Inference, Sequence[Result]]
]

_MAX_ROWS_PER_TURN = 256


class _Batch:
    __slots__ = ("error", "items", "results")

    def __init__(self) -> None:
        self.items: list[Any] = []
        self.results: Sequence[Any] | None = None
        self.error: Exception | None = None


class MicroBatcher:
    def __init__(self, record_inferences: Observer) -> None:
        self._record_inferences = record_inferences
        self._batches: dict[Hashable, _Batch] = {}
        self._pending_count = 0
        self._overflow_lock = asyncio.Lock()

    async def submit[Item, Result, Options: Hashable](
        self, function: BatchFunction[Item, Result, Options], loaded: LoadedModel, item: Item, options: Options
    ) -> Result:
        """The result for `item`. `function` gives one for each item that has the same `loaded` and `options`."""
        if self._pending_count >= min(loaded.rows_per_step, _MAX_ROWS_PER_TURN):
            await self._wait_for_turn(loaded)
        key = (function, loaded, options)
        batch = self._batches.get(key) or self._batches.setdefault(key, _Batch())
        index = len(batch.items)
        batch.items.append(item)
        self._pending_count += 1
        try:
            await asyncio.sleep(0)  # No timer: this only lets the requests that have already arrived join.
        finally:
            self._pending_count -= 1
        if batch.results is None and batch.error is None:
            del self._batches[key]
            try:
                inference, results = function(loaded, batch.items, options)
                self._record_inferences((inference,))
                batch.results = results
            except Exception as error:
                batch.error = error
        if batch.results is None:
            raise batch.error  # type: ignore[misc]
        result: Result = batch.results[index]
        return result

    async def _wait_for_turn(self, loaded: LoadedModel) -> None:
        """Rows beyond one step's worth enter in later turns of the event loop, in order."""
        async with self._overflow_lock:
            while self._pending_count >= min(loaded.rows_per_step, _MAX_ROWS_PER_TURN):
                await asyncio.sleep(0)
