"""A client of the HTTP API."""

import time
from collections.abc import Iterator, Mapping
from contextlib import suppress
from datetime import date
from itertools import count
from typing import TYPE_CHECKING, Any, Self, Unpack, overload
from urllib.parse import quote

import httpx
import orjson
from pydantic import ValidationError

from logitserve.exceptions import (
    InputError,
    LimitExceededError,
    LogitserveError,
    Problem,
    ServiceUnavailableError,
    emit_warning,
)
from logitserve.keywords import (
    IndexedFrame,
    PredictKeywords,
    ReadKeywords,
    TableSource,
    document_options,
)
from logitserve.messages import Message, Notifier
from logitserve.options import PredictOptions, parse_options
from logitserve.protocol import (
    ERROR_STATUSES,
    PARQUET,
    ErrorResponse,
    ModelDetails,
    ModelList,
    ModelSummary,
    OutcomeReceipt,
    Prediction,
    ValidationErrorResponse,
    deserialize_message,
)
from logitserve.tables.options import ReadOptions

if TYPE_CHECKING:
    import polars as pl

_ERROR_CLASSES = {status: error_class for error_class, status in ERROR_STATUSES.items()}
_ROWS_PER_REQUEST = 50_000


class _BatchKeywords(PredictKeywords, ReadKeywords): ...


class Client:
    """`timeout` is in seconds for each request. A 503 response is retried up to `retries` times."""

    def __init__(
        self, url: str = "http://localhost:8000", api_key: str | None = None, *, timeout: float = 120, retries: int = 10
    ) -> None:
        headers = {} if api_key is None else {"Authorization": f"Bearer {api_key}"}
        self._http = httpx.Client(base_url=url, headers=headers, timeout=timeout)
        self._retries = retries

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        self._http.close()

    def list_models(self) -> list[ModelSummary]:
        return ModelList.model_validate_json(self._send_request("GET", "/models").content).models

    def describe_model(self, name: str, version: str | None = None) -> ModelDetails:
        response = self._send_request("GET", f"/models/{quote(name, '')}", {"version": version})
        return ModelDetails.model_validate_json(response.content)

    @document_options(PredictOptions)
    def predict(
        self, name: str, row: Mapping[str, object], *, version: str | None = None, **options: Unpack[PredictKeywords]
    ) -> Prediction:
        """One row, by field name. NaN is sent as null."""
        content = orjson.dumps(dict(row), option=orjson.OPT_SERIALIZE_NUMPY)
        query = {"version": version, **options}
        response = self._send_request("POST", f"/predict/{quote(name, '')}", query, content, "application/json")
        return Prediction.model_validate_json(response.content)

    @overload
    def predict_batch[Frame: IndexedFrame](  # type: ignore[overload-overlap]  # as in `Model.predict`
        self,
        name: str,
        table: Frame,
        *,
        version: str | None = ...,
        notify: Notifier = ...,
        **options: Unpack[_BatchKeywords],
    ) -> Frame: ...

    @overload
    def predict_batch(
        self,
        name: str,
        table: TableSource,
        *,
        version: str | None = ...,
        notify: Notifier = ...,
        **options: Unpack[_BatchKeywords],
    ) -> pl.DataFrame: ...

    @document_options(PredictOptions, ReadOptions)
    def predict_batch(
        self,
        name: str,
        table: TableSource,
        *,
        version: str | None = None,
        notify: Notifier = emit_warning,
        **options: Unpack[_BatchKeywords],
    ) -> object:
        """As `Model.predict`, for a table of any size. One version scores every row, whatever is promoted meanwhile.

        Only the model's fields and the id column are sent.
        """
        import polars as pl

        from logitserve.client.tables import predict_remotely

        predict_options, read_options = parse_options(options, PredictOptions, ReadOptions)
        model = self.describe_model(name, version)
        query = {"version": model.version, **predict_options.model_dump(exclude_defaults=True)}

        def score_rows(rows: pl.DataFrame) -> pl.DataFrame:
            responses = self._send_rows(f"/predict/{quote(name, '')}/batch", query, rows, PARQUET)
            return pl.concat(pl.read_parquet(response.content)[:, rows.width :] for response in responses)

        return predict_remotely(table, model, read_options, notify, score_rows)

    @document_options(ReadOptions)
    def send_outcomes(
        self, name: str, table: TableSource, *, predicted_on: date | str | None = None, **options: Unpack[ReadKeywords]
    ) -> OutcomeReceipt:
        """Store the outcomes in `table`, whose columns are `id` and `outcome`, or are named as in training.

        `predicted_on` is the UTC day of the predictions, or "latest". A column of that name overrides it.
        """
        from logitserve.client.tables import read_outcomes

        [read_options] = parse_options(options, ReadOptions)
        path, query = f"/models/{quote(name, '')}/outcomes", {"predicted_on": predicted_on}
        receipts = [
            OutcomeReceipt.model_validate_json(response.content)
            for rows in read_outcomes(table, self.describe_model(name), read_options)
            for response in self._send_rows(path, query, rows, "application/json")
        ]
        return OutcomeReceipt(
            stored=sum(receipt.stored for receipt in receipts),
            unmatched=sum(receipt.unmatched for receipt in receipts),
            failed=sum(receipt.failed for receipt in receipts),
            errors=[error for receipt in receipts for error in receipt.errors][:10],
        )

    def _send_rows(
        self, path: str, query: Mapping[str, Any], rows: pl.DataFrame, accept: str
    ) -> Iterator[httpx.Response]:
        """Send `rows` as Parquet, in requests that are halved until they are within the service's limits."""
        from logitserve.client.tables import serialize_parquet

        offset, size = 0, _ROWS_PER_REQUEST
        while True:
            chunk = rows.slice(offset, size)
            try:
                yield self._send_request("POST", path, query, serialize_parquet(chunk), PARQUET, accept)
            except LimitExceededError:
                if len(chunk) <= 1:
                    raise
                size = len(chunk) // 2
                continue
            if (offset := offset + size) >= len(rows):
                return

    def _send_request(
        self,
        method: str,
        path: str,
        query: Mapping[str, Any] = {},
        content: bytes | None = None,
        content_type: str | None = None,
        accept: str = "application/json",
    ) -> httpx.Response:
        parameters = {name: value for name, value in query.items() if value is not None}
        headers = {"Accept": accept} | ({"Content-Type": content_type} if content_type else {})
        for attempt in count():
            try:
                response = self._http.request(method, path, params=parameters, content=content, headers=headers)
            except httpx.TransportError as error:
                raise ServiceUnavailableError(f"The request to {self._http.base_url.host} failed: {error}") from error
            if response.status_code != httpx.codes.SERVICE_UNAVAILABLE or attempt >= self._retries:
                break
            retry_after = response.headers.get("Retry-After", "")
            time.sleep(int(retry_after) if retry_after.isdecimal() else 1)
        if not response.is_success:
            raise _convert_error(response)
        return response


def _convert_error(response: httpx.Response) -> LogitserveError:
    """The exception that the service raised, with its options in Python's syntax."""
    error_class = _ERROR_CLASSES.get(response.status_code, LogitserveError)
    with suppress(ValidationError):  # A proxy's error page is not JSON.
        if error_class is not InputError:
            error = ErrorResponse.model_validate_json(response.content)
            return error_class(deserialize_message(error.ctx.get("parts", [error.detail])))
        problems = []
        for detail in ValidationErrorResponse.model_validate_json(response.content).detail:
            context = dict(detail.get("ctx", {}))
            message = deserialize_message(context.pop("parts", [detail["msg"]]))
            problems.append(Problem(message, detail["type"], tuple(detail["loc"][1:]), context))
        return InputError(*problems)
    return error_class(Message(f"The service responded with status {response.status_code} {response.reason_phrase}."))
