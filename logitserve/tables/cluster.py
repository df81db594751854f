"""`Batches` on Dask distributed. Workers read their own partitions; Dask does the scheduling and the retries."""

import functools
import operator
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass, field
from itertools import batched, islice
from typing import Any

from logitserve.exceptions import OptionError, Problem, ServiceUnavailableError
from logitserve.messages import Message, Option
from logitserve.tables.partitions import Batches, track_progress

try:
    from distributed import Client, Future, KilledWorker, get_client
except ModuleNotFoundError:
    _message = Message(t"{Option('scheduler')} needs Dask. Install the extra: logitserve[distributed]")
    raise OptionError(Problem(_message, location=("scheduler",))) from None

WORKER_TIMEOUT_SECONDS = 10

_POLL_SECONDS = 0.5
_FAN_IN = 8  # partial results that one task combines


def connect_client(address: str | None, resources: ExitStack) -> Client | None:
    """A client of the scheduler at `address`; without one, the process's own client, if it has any."""
    if address is None:
        try:
            return get_client()
        except ValueError:
            return None
    try:
        client: Client = resources.enter_context(Client(address, set_as_default=False))  # type: ignore[no-untyped-call]
    except (OSError, ValueError) as error:
        raise ServiceUnavailableError(t"Cannot connect to {Option('scheduler', address)}: {error}.") from None
    return client


@dataclass(frozen=True)
class DistributedBatches[B](Batches[B]):
    """A partition is a picklable iterable of batches, or a future or a delayed value that gives one."""

    client: Any = field(kw_only=True)

    @property
    def is_distributed(self) -> bool:
        return True

    def map[T](self, function: Callable[[B], T], *, description: str = "", uses_threads: bool = False) -> Iterator[T]:
        """Only a few partitions are in flight, so that a slow consumer does not fill the workers' memory."""
        futures = self._submit_tasks(_map_partition, function)
        window = deque(islice(futures, 2 * max(1, sum(self.client.nthreads().values()))))
        for _ in track_progress(self.partitions, description, len(self.partitions), "partitions"):
            results = _get_result(window.popleft())
            window.extend(islice(futures, 1))
            yield from results

    def reduce[T](
        self,
        function: Callable[[B], T],
        combine: Callable[[T, T], T] = operator.add,
        *,
        description: str = "",
        uses_threads: bool = False,
    ) -> T:
        """Results are combined in the partitions' order, so they do not depend on which worker finishes first."""
        futures = list(self._submit_tasks(_reduce_partition, (function, combine)))
        futures = [
            self.client.submit(functools.reduce, combine, list(group), pure=False)
            for group in batched(futures, _FAN_IN, strict=False)
        ]
        result: T = functools.reduce(combine, map(_get_result, track_progress(futures, description, None, "tasks")))
        return result

    def cache[C](
        self, function: Callable[..., C], arguments: Iterable[Any] | None = None, *, description: str = ""
    ) -> Batches[C]:
        if arguments is None:
            futures = list(self._submit_tasks(_map_partition, function))
        else:
            remaining = iter(arguments)
            counts = map(_get_result, list(self._submit_tasks(_count_batches, None)))
            futures = [
                self._submit_task(_map_partition, _BoundFunction(function, list(islice(remaining, count))), partition)
                for partition, count in zip(self.partitions, counts, strict=True)
            ]
        # This waits for the results, and raises a partition's error, without transferring them.
        lengths = [self.client.submit(len, future, pure=False) for future in futures]
        deque(map(_get_result, track_progress(lengths, description, len(lengths), "partitions")), maxlen=0)
        return DistributedBatches(futures, self.storage, client=self.client)

    def _submit_tasks(self, task: Callable[[Any, Any], Any], argument: Any) -> Iterator[Future[Any]]:
        """`argument` may hold a large model, so it is sent once, as a task that Dask can recompute."""
        shared = self.client.submit(operator.call, _Constant(argument), pure=False)
        return (self._submit_task(task, shared, partition) for partition in self.partitions)

    def _submit_task(self, task: Callable[[Any, Any], Any], argument: Any, partition: Any) -> Future[Any]:
        if hasattr(partition, "delayed"):
            partition = self.client.compute(partition.delayed)
        future: Future[Any] = self.client.submit(task, argument, partition, pure=False)
        return future


@dataclass(frozen=True)
class _Constant:
    value: Any

    def __call__(self) -> Any:
        return self.value


@dataclass(frozen=True)
class _BoundFunction:
    function: Callable[[Any, Any], Any]
    arguments: list[Any]


def _map_partition(function: Callable[[Any], Any] | _BoundFunction, partition: Iterable[Any]) -> list[Any]:
    if isinstance(function, _BoundFunction):
        return list(map(function.function, partition, function.arguments, strict=True))
    return list(map(function, partition))


def _reduce_partition(functions: tuple[Callable[..., Any], Callable[..., Any]], partition: Iterable[Any]) -> Any:
    function, combine = functions
    return functools.reduce(combine, map(function, partition))


def _count_batches(_: None, partition: Iterable[Any]) -> int:
    return sum(1 for _ in partition)


def _get_result(future: Future[Any]) -> Any:
    """A scheduler with no worker accepts tasks, and would keep them waiting for ever."""
    idle_seconds = 0.0
    while idle_seconds < WORKER_TIMEOUT_SECONDS:
        try:
            return future.result(timeout=_POLL_SECONDS)
        except TimeoutError:
            if future.status == "error":  # The task raised it.
                raise
            # After losing a worker, the scheduler may leave tasks queued until another one ends or is released.
            future.client.submit(int, pure=False).release()
            idle_seconds = 0 if future.client.nthreads() else idle_seconds + _POLL_SECONDS
        except KilledWorker:
            raise ServiceUnavailableError(
                "Several Dask workers in turn died on the same partition. Give the workers more memory."
            ) from None
    address = future.client.scheduler.address
    raise ServiceUnavailableError(
        f"The Dask scheduler has had no worker for {WORKER_TIMEOUT_SECONDS} seconds. Start one: dask worker {address}"
    )
