"""What a format implements, so that `pipeline.py` can predict a request in it."""

from abc import ABC, abstractmethod
from collections.abc import Generator, Iterable, Sequence

from starlette.responses import Response

from logitserve.app.inference import Inference, InferenceOptions, Rows
from logitserve.app.registry.loaded_model import LoadedModel
from logitserve.model.features import Floats

type Chunks[Item] = Generator[Sequence[Item]]


class Codec[Item, Result](ABC):
    """Decodes the body of one request, and encodes its response.

    An item is the unit in which a format holds rows: a JSON row, a block of a tensor, or a record batch.
    """

    loaded: LoadedModel
    options: InferenceOptions
    # Set if the body is one row. Its `decode` and `encode` then also get the items of other requests that have the
    # same class of codec, model and options, and must give one result for each item.
    single_item: Item | None = None
    needs_thread = False  # whether a chunk can take more than a few milliseconds
    is_large = False  # whether the work of that thread counts as a large request
    response_size = 0  # in bytes, so far

    def iterate_chunks(self) -> Chunks[Item]:
        """Split the body into the items that are predicted together. An empty chunk marks a step of other work."""
        yield () if self.single_item is None else [self.single_item]

    @abstractmethod
    def decode(self, items: Sequence[Item]) -> Rows[Item]: ...

    def decode_rejected(self, rows: Rows[Item], rejected_indices: list[int]) -> Floats:
        """Return the values that show which fields of the rejected rows are invalid."""
        return rows.values[rejected_indices]

    @abstractmethod
    def encode(self, rows: Rows[Item], inference: Inference, rejected_indices: list[int]) -> Iterable[list[Result]]:
        """Return the results in order, in one list for each step of work."""

    @abstractmethod
    def add_results(self, results: list[Result]) -> None:
        """Append to the response, or raise `InputError` if a rejected row fails the whole request."""

    @abstractmethod
    def build_response(self) -> Response: ...
