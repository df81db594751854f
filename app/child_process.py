"""Runs a module as a child process, which reads its job on standard input and writes its result to standard output.

The child has its own GIL and a low priority, so it does not delay predictions. The memory that it needs, and the
libraries that it imports, are released when it exits.
"""

import asyncio
import os
import sys
from collections.abc import Callable
from typing import Any

import orjson

from logitserve.app.observability.logs import describe_exception
from logitserve.exceptions import LogitserveError

_NICENESS = 10


class ChildFailedError(Exception):
    """`details` are safe to log."""

    def __init__(self, details: dict[str, Any]) -> None:
        self.details = details


async def run_child_process(module: str, job: bytes, timeout_seconds: float) -> bytes:
    """Return the output of `module`, which calls `execute_job`. Raise `TimeoutError` or `ChildFailedError`."""
    pipe, discard = asyncio.subprocess.PIPE, asyncio.subprocess.DEVNULL  # A traceback may quote feature values.
    process = await asyncio.create_subprocess_exec(
        sys.executable, "-P", "-m", module, stdin=pipe, stdout=pipe, stderr=discard
    )
    try:
        async with asyncio.timeout(timeout_seconds):
            output, _ = await process.communicate(job)
    finally:
        if process.returncode is None:
            process.kill()
    if process.returncode == 1 and output:
        raise ChildFailedError(orjson.loads(output))
    if process.returncode:
        raise ChildFailedError({"status": process.returncode})
    return output


def execute_job(compute_result: Callable[[bytes], str]) -> int:
    """Run `compute_result` on standard input, as the main function of a child, and return the exit status."""
    if hasattr(os, "nice"):
        os.nice(_NICENESS)
    try:
        sys.stdout.buffer.write(compute_result(sys.stdin.buffer.read()).encode())
    except Exception as error:
        details = {"reason": str(error)} if isinstance(error, LogitserveError) else describe_exception(error)
        sys.stdout.buffer.write(orjson.dumps(details))
        return 1
    return 0
