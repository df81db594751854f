"""The prediction log of one worker: a bounded buffer, and a thread that writes it to the database.

Only a service with a log imports this module, and so SQLAlchemy.
"""

import asyncio
import atexit
import itertools
import sys
import threading
import time
import uuid
from collections import Counter, deque
from collections.abc import Callable, Iterator, Sequence
from datetime import datetime, timedelta
from typing import NamedTuple
from weakref import WeakKeyDictionary

import prometheus_client
from prometheus_client import CollectorRegistry, Gauge

from logitserve.app.inference import Inference
from logitserve.app.observability.logs import describe_exception, logger
from logitserve.app.registry.loaded_model import LoadedModel
from logitserve.app.settings import Settings
from logitserve.exceptions import ServiceUnavailableError, StorageError
from logitserve.monitoring.database import Database, RejectionKey, get_utc_time
from logitserve.monitoring.deletion import delete_expired_rows
from logitserve.monitoring.errors import DatabaseUnavailableError, RowsRejectedError
from logitserve.monitoring.row_encoder import LoggedRow, RowEncoder

_WRITE_INTERVAL_SECONDS = 0.25
_RETENTION_INTERVAL_SECONDS = 60
_SHUTDOWN_TIMEOUT_SECONDS = 20
_FLUSH_TIMEOUT_SECONDS, _FAILING_FLUSH_TIMEOUT_SECONDS = 15, 1
_ROWS_PER_BATCH = 2_000
_INFERENCE_OVERHEAD_BYTES = 1_200  # the objects and array headers of one buffered inference


class _Entry(NamedTuple):
    time: datetime
    inference: Inference
    byte_count: int


class PredictionLog:
    def __init__(self, settings: Settings, registry: CollectorRegistry | None) -> None:
        assert settings.prediction_log is not None
        self.location = settings.prediction_log.get_secret_value()
        self.database = prepare_database(self.location)
        self.monitor_lock, self.outcomes_lock = asyncio.Lock(), asyncio.Lock()
        self._settings = settings
        self._entries: deque[_Entry] = deque()
        # One thread updates each total, so no lock is needed: the event loop what is added, the writer the rest.
        self._added_bytes = self._drained_bytes = self._finished_bytes = self._added_rows = self._finished_rows = 0
        self._encoders: WeakKeyDictionary[LoadedModel, RowEncoder] = WeakKeyDictionary()
        self._writer_id = uuid.uuid4().hex
        self._batch_numbers = itertools.count(1)
        self._retention_due_time = 0.0
        self._rejections: Counter[RejectionKey] = Counter()
        self._failure_reason: str | None = None
        self._is_closing = False
        self._wakeup = threading.Event()
        self._thread = threading.Thread(target=self._run_writer, name="prediction-log", daemon=True)

        self._backlog = Gauge(
            "logitserve_log_backlog_rows", "Rows not yet committed.", registry=registry, multiprocess_mode="livesum"
        )
        results = prometheus_client.Counter(
            "logitserve_log_rows", "Rows offered to the prediction log.", ["result"], registry=registry
        )
        self._written, self._dropped, self._rejected = map(results.labels, ("written", "dropped", "rejected"))
        self._thread.start()
        atexit.register(self.close)  # The lifespan of a mounted app never runs.

    @property
    def is_rejecting(self) -> bool:
        """Whether every prediction gets 503."""
        return self._settings.prediction_log_overflow == "reject" and self._is_full

    @property
    def _is_full(self) -> bool:
        return self._added_bytes - self._finished_bytes >= self._settings.prediction_log_buffer_bytes

    def close(self) -> None:
        """Write the buffer. If the database is down, wait for it, up to a timeout."""
        atexit.unregister(self.close)
        if self.database.backend.follow_moved_storage() and (row_count := self._added_rows - self._finished_rows):
            logger.error("The last rows go to the log's file, which was moved or deleted", extra={"rows": row_count})
        self._is_closing = True
        self._wakeup.set()
        self._thread.join(_SHUTDOWN_TIMEOUT_SECONDS)
        if lost_count := self._added_rows - self._finished_rows:
            logger.error("Rows of the prediction log were lost at shutdown", extra={"rows": lost_count})
        self._backlog.set(0)
        try:
            self.database.close()
        except StorageError as error:
            logger.error("The prediction log was not closed cleanly", extra={"reason": str(error)})

    async def flush(self) -> None:
        """Wait until the rows that are buffered now are committed."""
        row_count, start_time = self._added_rows, time.monotonic()
        if self._finished_rows < row_count:
            self._wakeup.set()
        while self._finished_rows < row_count:
            timeout = _FAILING_FLUSH_TIMEOUT_SECONDS if self._failure_reason else _FLUSH_TIMEOUT_SECONDS
            if time.monotonic() - start_time > timeout:
                raise DatabaseUnavailableError("Earlier predictions are still waiting for the prediction log.")
            await asyncio.sleep(0.005)

    def record(self, inferences: Sequence[Inference]) -> None:
        """Buffer all the rows of a request, or none. The request that fills the buffer may exceed its size."""
        if self._is_closing:
            raise ServiceUnavailableError("The prediction log is closed, because the service is shutting down.")
        row_count = sum([len(inference.predictions.values) for inference in inferences])
        if self.is_rejecting:
            self._rejected.inc(row_count)
            raise ServiceUnavailableError("The buffer of the prediction log is full. Retry in a second.")
        if self._settings.prediction_log_overflow == "drop" and self._is_full:
            self._dropped.inc(row_count)
            return
        now = get_utc_time()
        self._added_rows += row_count
        self._backlog.inc(row_count)
        for inference in inferences:
            entry = _Entry(now, inference, _estimate_byte_count(inference))
            self._added_bytes += entry.byte_count
            self._entries.append(entry)

    def _run_writer(self) -> None:
        is_closing = False
        while not is_closing:
            self._wakeup.wait(_WRITE_INTERVAL_SECONDS)
            self._wakeup.clear()
            is_closing = self._is_closing
            self._check_storage()
            for rows in itertools.batched(self._drain_rows(), _ROWS_PER_BATCH, strict=False):
                self._write_rows(rows)
                self._finished_bytes = self._drained_bytes  # A row occupies the buffer until it is committed.
            self._finished_bytes = self._drained_bytes
            self._write_rejections()
            self._apply_retention()

    def _check_storage(self) -> None:
        """An idle service must notice too that its file was moved."""
        try:
            self.database.check_storage()
        except StorageError as error:
            self._report_failure(error)

    def _drain_rows(self) -> Iterator[LoggedRow]:
        for _ in range(len(self._entries)):
            entry = self._entries.popleft()
            self._count_rejections(entry)
            remaining_count = len(entry.inference.predictions.values)
            try:
                for row in self._encode_entry(entry):
                    remaining_count -= 1
                    yield row
            except Exception as error:  # If this thread ended, every later request would get 503.
                self._drop_rows(remaining_count, error)
            self._drained_bytes += entry.byte_count

    def _count_rejections(self, entry: _Entry) -> None:
        inference, loaded = entry.inference, entry.inference.loaded
        if inference.is_monitored:
            for field, row_count in inference.rejected_counts.items():
                self._rejections[RejectionKey(loaded.model.name, entry.time.date(), loaded.version, field)] += row_count

    def _encode_entry(self, entry: _Entry) -> Iterator[LoggedRow]:
        inference, loaded = entry.inference, entry.inference.loaded
        if (encoder := self._encoders.get(loaded)) is None:
            encoder = self._encoders[loaded] = RowEncoder(loaded.model, loaded.version)
        return encoder.encode_rows(
            entry.time,
            inference.predictions,
            inference.ids,
            inference.unseen_levels,
            inference.threshold,
            inference.is_monitored,
        )

    def _write_rows(self, rows: Sequence[LoggedRow]) -> None:
        """A row that cannot be stored, as under an operator's constraint, is found by bisection and dropped."""
        try:
            self._write_until_committed(self.database.insert_predictions, rows)
        except Exception as error:
            if len(rows) == 1:
                self._drop_rows(1, error)
            else:
                self._write_rows(rows[: len(rows) // 2])
                self._write_rows(rows[len(rows) // 2 :])
        else:
            self._finish_rows(len(rows), self._written)

    def _write_rejections(self) -> None:
        counts, self._rejections = self._rejections, Counter()
        try:
            if counts:
                self._write_until_committed(self.database.add_rejections, counts)
        except Exception as error:
            logger.error("Counts of rejected rows were dropped from the log", extra=describe_exception(error))

    def _write_until_committed[Batch](self, write: Callable[[str, int, Batch], None], batch: Batch) -> None:
        batch_number = next(self._batch_numbers)
        while True:
            try:
                write(self._writer_id, batch_number, batch)
                break
            except RowsRejectedError:
                raise
            except StorageError as error:
                self._report_failure(error)
                time.sleep(_WRITE_INTERVAL_SECONDS)
        if self._failure_reason:
            logger.info("The prediction log is writable again")
        self._failure_reason = None

    def _report_failure(self, error: StorageError) -> None:
        if str(error) != self._failure_reason:
            logger.error("The prediction log cannot be written", extra={"reason": str(error)})
        self._failure_reason = str(error)

    def _drop_rows(self, row_count: int, error: Exception) -> None:
        self._finish_rows(row_count, self._dropped)
        logger.error(
            "Rows were dropped from the prediction log", extra={"rows": row_count, **describe_exception(error)}
        )

    def _finish_rows(self, row_count: int, result: prometheus_client.Counter) -> None:
        self._finished_rows += row_count
        self._backlog.dec(row_count)
        result.inc(row_count)

    def _apply_retention(self) -> None:
        days = self._settings.prediction_log_retention_days
        if days is None or time.monotonic() < self._retention_due_time:
            return
        now = get_utc_time()
        try:
            if delete_expired_rows(self.database, now - timedelta(min(days, (now - datetime.min).days))):
                return  # More may remain, for the next turn.
        except StorageError as error:
            logger.error("Expired rows of the prediction log cannot be deleted", extra={"reason": str(error)})
        self._retention_due_time = time.monotonic() + _RETENTION_INTERVAL_SECONDS


def prepare_database(location: str) -> Database:
    """Create or migrate the tables, or raise if the log cannot work. A database that is only down is no error."""
    database = Database(location, create=True)
    try:
        database.check_writable()
    except DatabaseUnavailableError as error:
        logger.error("The prediction log cannot be written", extra={"reason": str(error)})
    return database


def _estimate_byte_count(inference: Inference) -> int:
    predictions = inference.predictions
    # The intervals take up to twice as much as the probabilities.
    byte_count = _INFERENCE_OVERHEAD_BYTES + predictions.values.nbytes + 4 * predictions.probabilities.nbytes
    return byte_count + sum(map(sys.getsizeof, itertools.chain(inference.ids or (), inference.unseen_levels)))
