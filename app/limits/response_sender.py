"""Sending a large response no faster than its client reads it."""

import asyncio

from starlette.requests import ClientDisconnect
from starlette.types import Message, Send

from logitserve.app.limits.capacity import Capacity
from logitserve.app.settings import Settings

CHUNK_BYTES = 256 << 10


async def send_large_body(message: Message, send: Send, capacity: Capacity, settings: Settings) -> None:
    """The body counts against the capacity until it is sent. It must be read as fast as a request must arrive."""
    body, has_more = message["body"], message.get("more_body", False)
    capacity.unsent_bytes += len(body)
    try:
        async with asyncio.timeout(settings.body_seconds * max(1, len(body) / settings.max_batch_bytes)):
            for start in range(0, len(body), CHUNK_BYTES):
                end = start + CHUNK_BYTES
                await send({"type": message["type"], "body": body[start:end], "more_body": has_more or end < len(body)})
                await asyncio.sleep(0)
    except TimeoutError:
        raise ClientDisconnect from None
    finally:
        capacity.unsent_bytes -= len(body)
