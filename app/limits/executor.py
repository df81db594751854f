"""Runs a request's work so that the event loop stays responsive, and only one large request is in memory."""

import asyncio
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from itertools import count

from starlette.requests import ClientDisconnect, Request

from logitserve.app.limits.capacity import Capacity
from logitserve.app.limits.time_slice import TimeSlice

MAX_SMALL_TURNS = 16  # A request that takes more turns of the event loop is large, whatever the size of its body.


class Executor:
    def __init__(self, capacity: Capacity, time_slice: TimeSlice) -> None:
        self._capacity, self._time_slice = capacity, time_slice
        self._large_slot = asyncio.Semaphore(1)
        self._small_slot = asyncio.Semaphore(1)
        self._thread_slots = asyncio.Semaphore(2)

    async def run[T](self, request: Request, function: Callable[[], T], *, is_large: bool) -> T:
        """Call `function` in a thread."""
        if is_large:
            self._capacity.admit_large_request()
        with _watch_connection(request) as check_connection:
            async with self._large_slot if is_large else self._thread_slots:
                check_connection()
                self._capacity.check_unsent_bytes()
                result = await asyncio.to_thread(function)
            check_connection()
        return result

    async def run_steps(self, request: Request, steps: Iterator[None]) -> None:
        """Exhaust `steps` on the event loop, within each turn's time slice. Each must take a few milliseconds at most.

        A thread would be no faster, because parsing and serializing hold the GIL, and each system call of the event
        loop would then wait for it.
        """
        self._capacity.check_unsent_bytes()
        is_small = not self._capacity.is_large_request()
        if is_small and not self._small_slot.locked() and self._time_slice.has_time() and self._fill_slice(steps):
            return

        async def run_in_slot(slot: asyncio.Semaphore, turns: Iterable[int]) -> bool:
            async with slot:
                self._capacity.check_unsent_bytes()
                for _ in turns:
                    await self._time_slice.wait()
                    check_connection()
                    if self._fill_slice(steps):
                        return True
            return False

        with _watch_connection(request) as check_connection:
            if not (is_small and await run_in_slot(self._small_slot, range(MAX_SMALL_TURNS))):
                self._capacity.admit_large_request()
                await run_in_slot(self._large_slot, count())

    def _fill_slice(self, steps: Iterator[None]) -> bool:
        """Whether `steps` is exhausted."""
        return all(self._time_slice.has_time() for _ in steps)


@contextmanager
def _watch_connection(request: Request) -> Iterator[Callable[[], None]]:
    """Yields a function that raises once the client has disconnected. Any body must have been read."""

    async def wait_for_disconnect() -> None:
        while (await request.receive())["type"] != "http.disconnect":
            pass

    def check_connection() -> None:
        if watcher.done():
            raise ClientDisconnect

    watcher = asyncio.create_task(wait_for_disconnect())
    try:
        yield check_connection
    finally:
        watcher.cancel()
