"""The JSON of an inference request and of its response. Unknown fields are ignored, as the protocol asks."""

from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, Raw, Struct

from logitserve.app.codecs.json_text import decode_document
from logitserve.exceptions import InputError

HEADER_LENGTH = "Inference-Header-Content-Length"

type Datatype = Literal[
    "BOOL", "UINT8", "UINT16", "UINT32", "UINT64", "INT8", "INT16", "INT32", "INT64", "FP16", "FP32", "FP64", "BYTES"
]  # fmt: skip
type OutputName = Literal["predict", "predict_proba", "interval_low", "interval_high", "points"]
type Size = Annotated[int, Meta(ge=0, le=2**63 - 1)]


class TensorParameters(Struct, gc=False):
    binary_data_size: Size | None = None


class RequestInput(Struct, gc=False):
    name: Annotated[str, Meta(max_length=1000)]
    shape: Annotated[list[Size], Meta(max_length=8)]
    datatype: Datatype
    parameters: TensorParameters | None = None
    data: Raw = msgspec.field(default_factory=Raw)  # It is parsed in pieces, by its datatype.

    @property
    def binary_size(self) -> int | None:
        return self.parameters.binary_data_size if self.parameters else None


class OutputParameters(Struct, gc=False):
    binary_data: bool | None = None
    classification: Literal[0] = 0  # Triton's top-k extension is not supported.


class RequestOutput(Struct, gc=False):
    name: OutputName
    parameters: OutputParameters | None = None


class RequestParameters(Struct, gc=False):
    binary_data_output: bool = False
    threshold: Annotated[float, Meta(ge=0, le=1)] | None = None


class InferenceRequest(Struct, gc=False):
    inputs: Annotated[list[RequestInput], Meta(min_length=1, max_length=5000)]
    id: str | None = None
    parameters: RequestParameters | None = None
    outputs: Annotated[list[RequestOutput], Meta(max_length=4)] | None = None


class ResponseOutput(Struct, gc=False, omit_defaults=True):
    name: OutputName
    datatype: Datatype
    shape: list[int]
    data: Any = None
    parameters: TensorParameters | None = None


class ResponseParameters(Struct, gc=False, omit_defaults=True):
    """The protocol allows only strings, numbers and booleans as parameters, so the lists are JSON text."""

    classes: str
    warnings: str
    threshold: float | None = None


class InferenceResponse(Struct, gc=False):
    model_name: str
    model_version: str
    id: str
    parameters: ResponseParameters
    outputs: list[ResponseOutput]


_DECODER = msgspec.json.Decoder(InferenceRequest)


def parse_request(text: bytes) -> InferenceRequest:
    try:
        return decode_document(_DECODER, text)
    except msgspec.ValidationError as error:
        raise InputError(f"The body is not an inference request: {str(error)[:300]}.") from None
