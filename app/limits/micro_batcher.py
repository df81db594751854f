"""Predicting thirty rows costs little more than predicting one, so single rows that arrive together share a call."""

import asyncio
from collections.abc import Callable, Hashable, Sequence
from typing import Any

_MAX_ITEMS_PER_TURN = 256


class _Batch:
    __slots__ = ("error", "items", "results")

    def __init__(self) -> None:
        self.items: list[Any] = []
        self.results: Sequence[Any] = ()
        self.error: Exception | None = None


class MicroBatcher:
    def __init__(self) -> None:
        self._batches: dict[Hashable, _Batch] = {}
        self._pending_count = 0
        self._overflow_lock = asyncio.Lock()

    async def submit[Item, Result](
        self, key: Hashable, item: Item, max_size: int, function: Callable[[list[Item]], Sequence[Result]]
    ) -> Result:
        """Return the result for `item`. One call of `function` gets the items with this `key`, up to `max_size`."""
        if self._pending_count >= max_size or self._pending_count >= _MAX_ITEMS_PER_TURN:
            await self._wait_for_turn(min(max_size, _MAX_ITEMS_PER_TURN))
        batch = self._batches.get(key) or self._batches.setdefault(key, _Batch())
        index = len(batch.items)
        batch.items.append(item)
        self._pending_count += 1
        try:
            await asyncio.sleep(0)  # No timer: this only lets the requests that have already arrived join.
        finally:
            self._pending_count -= 1
        if not batch.results and batch.error is None:
            del self._batches[key]
            try:
                batch.results = function(batch.items)
            except Exception as error:
                batch.error = error
        if batch.error is not None:
            raise batch.error
        result: Result = batch.results[index]
        return result

    async def _wait_for_turn(self, max_size: int) -> None:
        """Further items enter in later turns of the event loop, in order."""
        async with self._overflow_lock:
            while self._pending_count >= max_size:
                await asyncio.sleep(0)
