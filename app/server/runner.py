"""`logitserve serve`: uvicorn, after everything that could stop it has been checked once, in one process.

The process is the service's own, so this module alone changes global state.
"""

import ctypes
import gc
import multiprocessing
import os
import signal
import socket
import sys
import threading
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from types import FrameType
from typing import TYPE_CHECKING, Any, override

import uvicorn
from uvicorn.config import STARTUP_FAILURE
from uvicorn.supervisors import Multiprocess

from logitserve.app.observability.logs import build_log_config, logger
from logitserve.app.server.connections import MAX_CONNECTIONS, LimitedProtocol
from logitserve.app.settings import Settings, read_settings
from logitserve.exceptions import InputError

if TYPE_CHECKING:
    from starlette.types import ASGIApp

    from logitserve.app.service import Service

_THREAD_VARIABLES = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "POLARS_MAX_THREADS")
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3  # from malloc.h
_MIN_FILE_LIMIT = 2 * MAX_CONNECTIONS
_SHUTDOWN_TIMEOUT = 20
_WORKER_HEALTH_TIMEOUT = 60  # A worker on a busy core may need this long to start.


def run_server(options: Mapping[str, Any]) -> None:
    settings = read_settings(options)
    # A worker is one core. The numeric libraries read these as they load, so the app is imported afterwards.
    for variable in _THREAD_VARIABLES:
        os.environ.setdefault(variable, "1")
    _raise_file_limit()
    with _open_listener(settings) as listener:
        (_run_one_worker if settings.workers == 1 else _run_several_workers)(settings, listener)


def _run_one_worker(settings: Settings, listener: socket.socket) -> None:
    config = _build_config(settings, lambda: _configure_process(service, app))  # It sets up logging for the app.
    service, app = _create_app(settings)
    _log_address(listener)
    server = uvicorn.Server(config)
    # For a signal that precedes uvicorn's own handler. And uvicorn raises the signal again once it has shut down,
    # although a clean stop is exit status 0.
    signal.signal(signal.SIGTERM, server.handle_exit)
    server.run([listener])


def _run_several_workers(settings: Settings, listener: socket.socket) -> None:
    from logitserve.app.registry.model_registry import Registry
    from logitserve.store.versions import Store

    with TemporaryDirectory(prefix="logitserve-") as shared_directory:
        config = _build_config(settings, partial(_create_worker_app, settings, Path(shared_directory)))
        Registry(Store.from_directory(settings.models), Path(shared_directory)).load_all()
        os.environ["PROMETHEUS_MULTIPROC_DIR"] = shared_directory
        if settings.prediction_log:
            from logitserve.app.observability.prediction_log import prepare_database

            prepare_database(settings.prediction_log.get_secret_value()).close()
        _log_address(listener)
        supervisor = _Supervisor(config, [listener])
        supervisor.run()
    if any(worker.exitcode == STARTUP_FAILURE for worker in supervisor.processes):
        raise InputError("A worker could not start, so the service has stopped. The log above says why.")


class _Supervisor(Multiprocess):
    """uvicorn has no hook for a worker's exit. pyproject.toml bounds its version, since these methods may change."""

    @override
    def keep_subprocess_alive(self) -> None:
        # Imported here, because prometheus-client reads PROMETHEUS_MULTIPROC_DIR as it loads.
        from prometheus_client.multiprocess import mark_process_dead

        previous = list(self.processes)
        for worker in previous:
            # With this copy open, a health check would wait out its timeout for a worker that dies during it.
            worker.child_conn.close()
        super().keep_subprocess_alive()
        for worker in previous:
            if worker not in self.processes:
                logger.error("A worker was replaced", extra={"worker": worker.pid, "exit_code": worker.exitcode})
                mark_process_dead(worker.pid)  # type: ignore[no-untyped-call]

    @override
    def terminate_all(self) -> None:
        """While this process holds the listener, the kernel accepts connections that no worker will read."""
        for listener in self.sockets:
            listener.close()
        super().terminate_all()


def _create_worker_app(settings: Settings, shared_directory: Path) -> ASGIApp:
    threading.Thread(target=_stop_after_supervisor, daemon=True).start()
    return _configure_process(*_create_app(settings, shared_directory))


def _create_app(settings: Settings, shared_directory: Path | None = None) -> tuple[Service, ASGIApp]:
    """The objects of start-up live as long as the process, so the collector never needs to visit them."""
    gc.disable()
    try:
        from logitserve.app.main import create_server_app
        from logitserve.app.service import Service

        service = Service(settings, shared_directory)
        return service, create_server_app(service)
    finally:
        gc.freeze()
        gc.enable()


def _stop_after_supervisor() -> None:
    if supervisor := multiprocessing.parent_process():
        supervisor.join()
        signal.raise_signal(signal.SIGTERM)


def _configure_process(service: Service, app: ASGIApp) -> ASGIApp:
    """uvicorn calls this after it has installed its own signal handlers."""
    server = getattr(signal.getsignal(signal.SIGTERM), "__self__", None)
    assert isinstance(server, uvicorn.Server)

    def start_draining(number: int, frame: FrameType | None) -> None:
        service.is_draining = True
        server.handle_exit(number, frame)

    signal.signal(signal.SIGTERM, start_draining)
    if server.should_exit:  # The signal arrived while the models were loading.
        service.is_draining = True
    gc.set_threshold(20_000)  # A batch makes thousands of objects at once, none of them in a cycle.
    sys.setswitchinterval(0.001)  # While a thread works, the event loop waits this long after each system call.
    _configure_allocator()
    return app


def _configure_allocator() -> None:
    """glibc's thresholds start so low that each batch maps new pages, and rise with the largest block freed.

    Fixed ones let a large body grow without being copied, and return its memory to the system afterwards.
    """
    if sys.platform == "linux" and (mallopt := getattr(ctypes.CDLL(None), "mallopt", None)):
        mallopt(_M_MMAP_THRESHOLD, 2 << 20)
        mallopt(_M_TRIM_THRESHOLD, 16 << 20)


def _raise_file_limit() -> None:
    """At the usual soft limit of 1,024, idle connections would exclude new ones before the oldest is closed."""
    if sys.platform != "win32":
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        if 0 <= soft < _MIN_FILE_LIMIT:  # Infinity is negative on Linux.
            resource.setrlimit(resource.RLIMIT_NOFILE, (hard if 0 <= hard < _MIN_FILE_LIMIT else _MIN_FILE_LIMIT, hard))


def _open_listener(settings: Settings) -> socket.socket:
    family = socket.AF_INET6 if ":" in settings.host else socket.AF_INET
    try:
        return socket.create_server((settings.host, settings.port), family=family)
    except (OSError, TypeError) as error:
        cause = str(getattr(error, "strerror", error)).partition(" (while")[0]
        raise InputError(
            f"Cannot listen on {settings.host} port {settings.port}: {cause}. Choose another --port or --host."
        ) from None


def _build_config(settings: Settings, factory: Callable[[], object]) -> uvicorn.Config:
    protocol: Any = partial(
        LimitedProtocol, header_timeout=settings.header_seconds, write_timeout=settings.body_seconds
    )
    return uvicorn.Config(
        factory,
        factory=True,
        workers=settings.workers,
        root_path=settings.root_path,
        lifespan="on",
        loop="asyncio" if sys.platform == "win32" else "uvloop",
        http=protocol,
        ws="none",
        log_config=build_log_config(settings.log_level),
        access_log=False,  # Its lines hold the query string.
        proxy_headers=False,  # Nothing here depends on the client's address or scheme.
        server_header=False,
        timeout_keep_alive=settings.keep_alive_seconds,
        timeout_lame_duck=settings.drain_seconds,
        timeout_graceful_shutdown=_SHUTDOWN_TIMEOUT,
        timeout_worker_healthcheck=_WORKER_HEALTH_TIMEOUT,
    )


def _log_address(listener: socket.socket) -> None:
    host, port = listener.getsockname()[:2]
    logger.info("Listening on http://%s:%d", f"[{host}]" if ":" in host else host, port)
