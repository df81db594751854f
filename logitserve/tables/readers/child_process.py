"""Calls in a child process with a memory and a time limit. A small workbook or Parquet file can decode to gigabytes.

The child is reused, since starting it takes longer than reading a small file. It exits when its parent does.
"""

import atexit
import faulthandler
import os
import pickle
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from typing import cast

from logitserve.exceptions import LimitExceededError
from logitserve.tables.limits import Limits

_MAX_REUSE_SECONDS = 1  # After a longer call the child is stopped, which returns its memory to the system.
# The limit counts what OpenBLAS and Arrow reserve but never use. Out of memory, Rust can deadlock in a backtrace.
_ENVIRONMENT = {"OPENBLAS_NUM_THREADS": "1", "ARROW_DEFAULT_MEMORY_POOL": "system", "RUST_BACKTRACE": "0"}


def call_in_child[T](function: Callable[[], T], source: str, limits: Limits) -> T:
    """Return or raise what `function` does. It and its result must be picklable. `source` names its file."""
    max_bytes, max_seconds = limits.max_child_bytes, limits.max_child_seconds
    try:
        result = _get_child(os.getpid()).call(function, max_bytes, max_seconds)
    except EOFError, BrokenPipeError, pickle.UnpicklingError:
        raise LimitExceededError(
            f"{source} cannot be read within {max_bytes >> 20:,} MiB of memory and {max_seconds} seconds. "
            "Clear any cells outside the table, split it, or save it as CSV."
        ) from None
    if isinstance(result, Exception):
        raise result
    return cast(T, result)


class _Child:
    def __init__(self) -> None:
        self._process: subprocess.Popen[bytes] | None = None
        self._lock = threading.Lock()
        atexit.register(self._stop_process)

    def call(self, *request: object) -> object:
        with self._lock:
            if self._process is None or self._process.poll() is not None:
                self._stop_process()
                self._process = _start_process()
            assert self._process.stdin and self._process.stdout
            started, is_reusable = time.monotonic(), False
            try:
                pickle.dump(request, self._process.stdin)
                self._process.stdin.flush()
                result = pickle.load(self._process.stdout)
                is_reusable = time.monotonic() - started < _MAX_REUSE_SECONDS
                return result
            finally:
                if not is_reusable:
                    self._stop_process()

    def _stop_process(self) -> None:
        if process := self._process:
            self._process = None
            with suppress(BrokenPipeError), process:  # which closes its pipes, and waits
                process.kill()


@cache
def _get_child(process_id: int) -> _Child:
    """A forked process must not share its parent's pipes, so each `process_id` has its own child."""
    return _Child()


def _start_process() -> subprocess.Popen[bytes]:
    return subprocess.Popen(
        [sys.executable, "-P", "-m", __name__],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,  # A parser's panic may quote feature values.
        env=os.environ | _ENVIRONMENT,
    )


def _serve_call() -> None:
    """Running out of memory or time ends the process. So does EOFError, once the parent has gone."""
    function, max_bytes, max_seconds = pickle.load(sys.stdin.buffer)
    if sys.platform == "linux":  # Other systems do not enforce this limit.
        import resource

        hard_limit = resource.getrlimit(resource.RLIMIT_DATA)[1]
        soft_limit = max_bytes if hard_limit == resource.RLIM_INFINITY else min(max_bytes, hard_limit)
        resource.setrlimit(resource.RLIMIT_DATA, (soft_limit, hard_limit))
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # Rust aborts when an allocation fails.
    faulthandler.dump_traceback_later(max_seconds, exit=True)  # Its thread needs no interpreter lock.
    try:
        result = function()
    except MemoryError:
        raise
    except Exception as error:
        result = error
    faulthandler.cancel_dump_traceback_later()
    pickle.dump(result, sys.stdout.buffer)
    sys.stdout.buffer.flush()


if __name__ == "__main__":
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C reaches the whole process group, and the parent handles it.
    while True:
        _serve_call()
