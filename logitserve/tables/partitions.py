"""Batches in partitions, and the local loop that maps a function over them. `cluster` does the same on Dask."""

import functools
import operator
import os
import pickle
import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from itertools import chain, islice
from typing import IO, Any

from logitserve.exceptions import StorageError

CACHE_MEMORY_BYTES = 400 << 20
_MAX_THREAD_COUNT = 4


def track_progress[T](
    items: Iterable[T], description: str, total: int | None, unit: str, get_size: Callable[[T], int] = lambda _: 1
) -> Iterator[T]:
    """On a terminal, a long iteration shows a progress bar."""
    if not (description and sys.stderr and sys.stderr.isatty()):
        yield from items
        return
    from tqdm import tqdm

    with tqdm(desc=description, total=total, unit=f" {unit}", unit_scale=unit == "rows", leave=False, delay=1) as bar:
        for item in items:
            yield item
            bar.update(get_size(item))


@dataclass
class CacheStorage:
    """What the caches of one table share: a memory budget, and beyond it an anonymous temporary file."""

    resources: ExitStack
    free_bytes: int = field(default_factory=lambda: CACHE_MEMORY_BYTES)
    _file: IO[bytes] | None = None

    def store[T](self, item: T) -> Callable[[], T]:
        """A function that returns `item`."""
        if (size := _measure_item(item)) <= self.free_bytes:
            self.free_bytes -= size
            return lambda: item
        try:
            if self._file is None:
                self._file = tempfile.TemporaryFile()  # noqa: SIM115
                self.resources.callback(_discard_file, self._file)
            offset = self._file.seek(0, 2)
            pickle.dump(item, self._file)
            self._file.flush()
        except OSError as error:
            raise StorageError(
                f"Cannot write a temporary file in {tempfile.gettempdir()}: {error.strerror}. "
                "Free some space, or set TMPDIR to another directory."
            ) from None
        return functools.partial(_load_item, self._file, offset)


def _measure_item(item: Any) -> int:
    if hasattr(item, "nbytes"):
        return int(item.nbytes)
    buffers: list[pickle.PickleBuffer] = []  # Arrays are measured without a copy.
    return len(pickle.dumps(item, buffer_callback=buffers.append)) + sum(each.raw().nbytes for each in buffers)


def _discard_file(file: IO[bytes]) -> None:
    with suppress(OSError):  # Closing would retry a write that has failed.
        file.close()


def _load_item(file: IO[bytes], offset: int) -> Any:
    file.seek(offset)
    return pickle.load(file)


@dataclass(frozen=True)
class _CachedPartition[B]:
    loaders: list[Callable[[], B]]

    def __iter__(self) -> Iterator[B]:
        return (load() for load in self.loaders)


@dataclass(frozen=True)
class Batches[B]:
    """At least one batch, in order. A function over them, and its results, must be picklable: a worker may run it.

    `description` labels a progress bar. With `uses_threads`, one machine runs the function on several cores.
    """

    partitions: Sequence[Any]
    storage: CacheStorage
    row_count: int | None = None  # an estimate, for the progress bar
    batch_count: int | None = None

    @property
    def is_distributed(self) -> bool:
        return False

    def __iter__(self) -> Iterator[B]:
        return self.map(_get_batch)

    def map[T](self, function: Callable[[B], T], *, description: str = "", uses_threads: bool = False) -> Iterator[T]:
        batches = chain.from_iterable(self.partitions)
        if self.batch_count is None:
            tracked = track_progress(batches, description, self.row_count, "rows", len)
        else:
            tracked = track_progress(batches, description, self.batch_count, "batches")
        return _map_in_threads(function, tracked) if uses_threads else map(function, tracked)

    def reduce[T](
        self,
        function: Callable[[B], T],
        combine: Callable[[T, T], T] = operator.add,
        *,
        description: str = "",
        uses_threads: bool = False,
    ) -> T:
        return functools.reduce(combine, self.map(function, description=description, uses_threads=uses_threads))

    def cache[C](
        self, function: Callable[..., C], arguments: Iterable[Any] | None = None, *, description: str = ""
    ) -> Batches[C]:
        """The results of `function(batch)`, or of `function(batch, argument)` with one of `arguments` for each batch.

        They are computed once, and kept until the table is closed.
        """
        batches = self.map(_get_batch, description=description)
        calls = zip(batches, *([] if arguments is None else [arguments]), strict=True)
        results = _map_in_threads(lambda call: function(*call), calls)
        loaders = [self.storage.store(result) for result in results]
        return Batches([_CachedPartition(loaders)], self.storage, batch_count=len(loaders))

    def persist(self) -> Batches[B]:
        return self.cache(_get_batch, description="Reading")


def _map_in_threads[B, T](function: Callable[[B], T], batches: Iterator[B]) -> Iterator[T]:
    first_batches = list(islice(batches, 2))
    if len(first_batches) < 2:
        yield from map(function, first_batches)
        return
    thread_count = min(_MAX_THREAD_COUNT, os.process_cpu_count() or 1)
    with ThreadPoolExecutor(thread_count) as executor:
        yield from executor.map(function, chain(first_batches, batches), buffersize=thread_count)


def _get_batch[B](batch: B) -> B:
    return batch
