"""The share of each turn of the event loop that batches may use. Probes and single rows wait no longer than that."""

import asyncio
from time import perf_counter

SLICE_SECONDS = 0.002


class TimeSlice:
    def __init__(self) -> None:
        self._end_time: float | None = None  # None until work begins in this turn
        self._queue = asyncio.Lock()

    def has_time(self) -> bool:
        """Whether another step of work may begin in this turn. The first always may."""
        if self._end_time is not None:
            return perf_counter() < self._end_time
        self._end_time = perf_counter() + SLICE_SECONDS
        asyncio.get_running_loop().call_soon(self._reset_deadline)
        return True

    async def wait(self) -> None:
        """Until a step may begin. Callers are served in order."""
        async with self._queue:
            while not self.has_time():
                await asyncio.sleep(0)

    def _reset_deadline(self) -> None:
        self._end_time = None
