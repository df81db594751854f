"""The one path from a request to its response: decode, infer, encode. A route only chooses the codec."""

from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import closing
from itertools import chain

from starlette.requests import Request
from starlette.responses import Response

from logitserve.app.codecs.codec import Codec
from logitserve.app.inference import Inference, Rows, count_rejections, infer
from logitserve.app.limits.capacity import Capacity
from logitserve.app.service import Service, get_service
from logitserve.exceptions import InputError


async def predict_request[Item, Result](request: Request, codec: Codec[Item, Result]) -> Response:
    service = get_service(request)
    if codec.single_item is None:
        await _predict_chunks(request, service, codec)
    else:
        key, max_size = (type(codec), codec.loaded, codec.options), codec.loaded.rows_per_step
        result = await service.batcher.submit(
            key, codec.single_item, max_size, lambda items: _predict_micro_batch(service, codec, items)
        )
        codec.add_results([result])
    return codec.build_response()


def iterate_steps[Item, Result](
    codec: Codec[Item, Result], capacity: Capacity, inferences: list[Inference]
) -> Iterator[None]:
    """Predict the whole body, and append to `inferences`. It yields wherever other requests may be served."""
    with closing(codec.iterate_chunks()) as chunks:
        for items in chunks:
            yield
            if items:
                rows, inference, rejected_indices = _infer_items(codec, items)
                inferences.append(inference)
                for results in codec.encode(rows, inference, rejected_indices):
                    codec.add_results(results)
                    capacity.check_response_size(codec.response_size)
                    if rejected_indices:
                        yield


async def _predict_chunks[Item, Result](request: Request, service: Service, codec: Codec[Item, Result]) -> None:
    inferences: list[Inference] = []
    steps = iterate_steps(codec, service.capacity, inferences)
    try:
        if codec.needs_thread:
            await service.executor.run(request, lambda: deque(steps, maxlen=0), is_large=codec.is_large)
        else:
            await service.executor.run_steps(request, steps)
    except InputError:
        if rejections := [inference.drop_predictions() for inference in inferences if inference.rejected_counts]:
            service.record_inferences(rejections)
        raise
    service.record_inferences(inferences)


def _predict_micro_batch[Item, Result](service: Service, codec: Codec[Item, Result], items: list[Item]) -> list[Result]:
    rows, inference, rejected_indices = _infer_items(codec, items)
    results = list(chain.from_iterable(codec.encode(rows, inference, rejected_indices)))
    service.record_inferences((inference,))
    return results


def _infer_items[Item, Result](
    codec: Codec[Item, Result], items: Sequence[Item]
) -> tuple[Rows[Item], Inference, list[int]]:
    rows = codec.decode(items)
    inference, rejected_indices = infer(codec.loaded, rows, codec.options)
    if rejected_indices:
        inference.rejected_counts = count_rejections(codec.loaded, codec.decode_rejected(rows, rejected_indices))
    return rows, inference, rejected_indices
