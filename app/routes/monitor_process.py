"""The monitor as a child process, which reads a `MonitorJob` on standard input and writes JSON to standard output.

It has its own GIL and a low priority, so it does not delay predictions, and its memory is released when it exits.
"""

import asyncio
import os
import sys
from pathlib import Path

import orjson

from logitserve.app.codecs.query import format_query
from logitserve.app.observability.logs import describe_exception, logger
from logitserve.exceptions import LogitserveError, ServiceUnavailableError
from logitserve.model.features import FrozenModel
from logitserve.monitoring.options import MonitorOptions
from logitserve.store.versions import Store

_NICENESS = 10
_TIMEOUT_SECONDS = 600


class MonitorJob(FrozenModel):
    """It holds the database's password, which a command line would show to every user of the machine."""

    directories: tuple[Path, ...]
    name: str
    version: str
    prediction_log: str
    options: MonitorOptions


async def run_monitor_process(job: MonitorJob) -> bytes:
    """The `MonitorResult`, as JSON."""
    pipe, discard = asyncio.subprocess.PIPE, asyncio.subprocess.DEVNULL  # A traceback may quote feature values.
    process = await asyncio.create_subprocess_exec(
        sys.executable, "-P", "-m", __name__, stdin=pipe, stdout=pipe, stderr=discard
    )
    try:
        async with asyncio.timeout(_TIMEOUT_SECONDS):
            output, _ = await process.communicate(job.model_dump_json().encode())
    except TimeoutError:
        raise ServiceUnavailableError(
            f"The monitor took over {_TIMEOUT_SECONDS} seconds. Shorten the period."
        ) from None
    finally:
        if process.returncode is None:
            process.kill()
    if process.returncode:
        details = orjson.loads(output) if process.returncode == 1 and output else {"status": process.returncode}
        logger.error("The monitor failed", extra=details)
        raise ServiceUnavailableError("The prediction log cannot be read. The service's log has the reason.")
    return output


def _run_job() -> int:
    if hasattr(os, "nice"):
        os.nice(_NICENESS)
    try:
        from logitserve.monitoring.monitor import monitor_model

        job = MonitorJob.model_validate_json(sys.stdin.buffer.read())
        result = monitor_model(Store(job.directories), job.name, job.prediction_log, job.options, job.version)
        sys.stdout.buffer.write(result.model_dump_json(context={"format_options": format_query}).encode())
    except Exception as error:
        details = {"reason": str(error)} if isinstance(error, LogitserveError) else describe_exception(error)
        sys.stdout.buffer.write(orjson.dumps(details))
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(_run_job())
