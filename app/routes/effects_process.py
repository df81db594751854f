"""Draws a version's effects in a child process, so that no worker imports the plotting library."""

import asyncio
import sys
from typing import TYPE_CHECKING
from weakref import WeakKeyDictionary

from logitserve.app.child_process import ChildFailedError, execute_job, run_child_process
from logitserve.app.observability.logs import logger
from logitserve.exceptions import ServiceUnavailableError
from logitserve.model.artifact import ModelArtifact

if TYPE_CHECKING:
    from logitserve.app.registry.loaded_model import LoadedModel

_TIMEOUT_SECONDS = 120

_pages: WeakKeyDictionary[LoadedModel, bytes] = WeakKeyDictionary()
_locks = WeakKeyDictionary[asyncio.AbstractEventLoop, asyncio.Lock]()


async def get_effects_page(loaded: LoadedModel) -> bytes:
    """A worker draws each loaded version once, and one at a time."""
    if loaded not in _pages:
        async with _locks.setdefault(asyncio.get_running_loop(), asyncio.Lock()):
            if loaded not in _pages:
                _pages[loaded] = await _draw_effects(loaded.model)
    return _pages[loaded]


async def _draw_effects(model: ModelArtifact) -> bytes:
    try:
        return await run_child_process(__name__, model.model_dump_json().encode(), _TIMEOUT_SECONDS)
    except TimeoutError:
        raise ServiceUnavailableError(f"Drawing the effects took over {_TIMEOUT_SECONDS} seconds.") from None
    except ChildFailedError as error:
        logger.error("The effects cannot be drawn", extra=error.details)
        raise ServiceUnavailableError("The effects cannot be drawn. The service's log has the reason.") from None


def _compute_result(model_json: bytes) -> str:
    from logitserve.reports.card.page import render_effects

    return render_effects(ModelArtifact.model_validate_json(model_json))


if __name__ == "__main__":
    sys.exit(execute_job(_compute_result))
