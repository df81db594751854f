"""The operations whose routes read their own request, so that FastAPI cannot describe them."""

import csv
import io
from functools import cache

from logitserve.app.codecs.query import BatchOptions, RowOptions
from logitserve.app.openapi.schemas import (
    ROW_ID,
    STRING,
    Schema,
    escape_markdown,
    make_array,
    make_object,
    make_reference,
)
from logitserve.app.registry.loaded_model import LoadedModel
from logitserve.app.routes.layout import LayoutOptions
from logitserve.model.artifact import ModelArtifact
from logitserve.model.examples import complete_example
from logitserve.monitoring.options import OutcomeOptions
from logitserve.options import Options
from logitserve.protocol import PARQUET, XLSX

JSON = "application/json"

_BINARY = {"schema": {"type": "string", "format": "binary"}}
_BINARY_CONTENT = {XLSX: _BINARY, PARQUET: _BINARY}
# The only type of file that openapi-python-client supports. Its code is invalid if JSON is an alternative.
_ANY_FILE_CONTENT = {"application/octet-stream": _BINARY}
_BODY_STATUSES = (400, 404, 408, 409, 413, 415, 422, 503)
_STATUS_DESCRIPTIONS = {
    400: "The request is malformed. Under /v2, also a wrong shape, type or value.",
    401: "No valid API key.",
    403: "The request needs an admin key, or came from a page of another origin.",
    404: "No such model or version.",
    408: "The body did not arrive within the timeout.",
    409: "The version is corrupt.",
    413: "Too many bytes or rows.",
    415: "The format of the body is not supported.",
    422: "The input is invalid.",
    503: "Overloaded or shutting down. Retry after Retry-After seconds.",
}


def build_model_paths(loaded: LoadedModel, *, has_prediction_log: bool) -> dict[str, Schema]:
    """Each model has paths of its own, so that every schema and example fits it."""
    model, name = loaded.model, loaded.model.name
    version = {"name": "version", "in": "path", "required": True, "schema": STRING, "example": loaded.version}
    pinned_infer = _build_infer(model) | {
        "operationId": f"pinned_infer_{name}",
        "summary": f"Predict with one version of {name}",
        "parameters": [version],
    }
    operations = {
        f"/predict/{name}": _build_predict(model),
        f"/predict/{name}/batch": _build_batch(model),
        f"/v2/models/{name}/infer": _build_infer(model),
        f"/v2/models/{name}/versions/{{version}}/infer": pinned_infer,
    }
    if has_prediction_log:
        operations[f"/models/{name}/outcomes"] = _build_outcomes(model)
    return {path: {"post": operation} for path, operation in operations.items()}


def build_layout(model: ModelArtifact) -> Schema:
    return {
        "tags": ["models"],
        "operationId": "describe_layout",
        "summary": "See how a file would be read",
        "description": "Nothing is predicted or logged.",
        "parameters": [
            {"name": "name", "in": "path", "required": True, "schema": STRING, "example": model.name},
            *list_parameters(LayoutOptions),
        ],
        "requestBody": _build_body(_build_file_content(complete_example(model)) | _ANY_FILE_CONTENT),
        "responses": _build_responses("The sheet and the columns.", "FileLayout"),
    }


def build_invocations(model: ModelArtifact) -> Schema:
    rows = make_array({"anyOf": [{"type": "object"}, make_array({})]})
    split = {"type": "object", "properties": {"columns": make_array({}), "data": rows}, "required": ["data"]}
    properties = {"instances": rows, "dataframe_records": rows, "dataframe_split": split, "params": {"type": "object"}}
    schema = {"type": "object", "properties": properties}
    content = {JSON: {"schema": schema, "example": {"instances": [complete_example(model)]}}}
    return {
        "tags": ["platforms"],
        "operationId": "invoke",
        "summary": f"Predict with {model.name}, as SageMaker and MLflow do",
        "description": "JSON is an array of rows, or has `instances`, `dataframe_records` or `dataframe_split`.",
        "requestBody": _build_body(content | _build_file_content(complete_example(model))),
        "responses": _build_responses("One prediction for each row, in order.", "PlatformPredictions"),
    }


@cache
def build_error_responses(*statuses: int, is_v2: bool = False) -> Schema:
    """Under /v2, an invalid input is a 400."""
    responses = {}
    for status in statuses:
        if not (is_v2 and status == 422):
            type_name = "V2Error" if is_v2 else "ValidationErrorResponse" if status == 422 else "ErrorResponse"
            responses[str(status)] = _build_response(_STATUS_DESCRIPTIONS[status], type_name)
    return responses


@cache
def list_parameters(group: type[Options]) -> list[Schema]:
    """An option is omitted, never null. Its default is left out, because clients would send it with every request."""
    parameters = []
    for name, field in group.model_json_schema()["properties"].items():
        schema = field.get("anyOf", [field])[0]
        schema = {key: value for key, value in schema.items() if key not in ("default", "description", "title")}
        parameters.append({"name": name, "in": "query", "description": field["description"], "schema": schema})
    return parameters


def _build_predict(model: ModelArtifact) -> Schema:
    return {
        "tags": ["predict"],
        "operationId": f"predict_{model.name}",
        "summary": f"Predict one row with {model.name}",
        "description": escape_markdown(model.description),
        "parameters": _build_parameters(RowOptions, model),
        "requestBody": _build_body(
            {JSON: {"schema": make_reference(f"{model.name}.Row"), "example": complete_example(model)}}
        ),
        "responses": _build_responses("The prediction.", f"{model.name}.Prediction"),
    }


def _build_batch(model: ModelArtifact) -> Schema:
    rows = {"schema": make_array(make_reference(f"{model.name}.Row")), "example": [complete_example(model)]}
    description = "One result for each row, in order. A file gives a file, in the format that Accept prefers."
    responses = _build_responses(description, f"{model.name}.BatchPrediction")
    responses["200"]["content"] |= {"text/csv": {"schema": STRING}} | _BINARY_CONTENT
    responses["200"]["headers"] = {
        "X-Failed-Rows": {"schema": {"type": "integer"}},
        "X-Model-Version": {"schema": STRING},
        "X-Notes": {"schema": STRING, "description": "What was inferred from a file, as a JSON array."},
    }
    return {
        "tags": ["predict"],
        "operationId": f"batch_{model.name}",
        "summary": f"Predict many rows with {model.name}",
        "description": "An invalid row gets its own error, and fails no other.",
        "parameters": _build_parameters(BatchOptions, model),
        "requestBody": _build_body({JSON: rows} | _build_file_content(complete_example(model))),
        "responses": responses,
    }


def _build_infer(model: ModelArtifact) -> Schema:
    inputs = [
        {"name": feature.name, "datatype": feature.tensor_datatype, "shape": [1], "data": [value]}
        for feature, value in zip(model.features, complete_example(model).values(), strict=True)
    ]
    responses = _build_responses("The output tensors, as JSON or binary.", "InferenceResponse", is_v2=True)
    responses["200"]["content"]["application/octet-stream"] = _BINARY
    return {
        "tags": ["v2"],
        "operationId": f"infer_{model.name}",
        "summary": f"Predict with {model.name}",
        "requestBody": _build_body(
            {JSON: {"schema": make_reference("InferenceRequest"), "example": {"inputs": inputs}}}
        ),
        "responses": responses,
    }


def _build_outcomes(model: ModelArtifact) -> Schema:
    example = {"id": "example", "outcome": model.classes[-1]}
    day = {"type": "string", "description": "The UTC day of the prediction, as YYYY-MM-DD, or `latest`."}
    outcome = make_object({"id": ROW_ID, "outcome": {"type": ["string", "boolean", "number"]}}, {"predicted_on": day})
    content = {JSON: {"schema": make_array(outcome), "example": [example]}} | _build_file_content(example)
    return {
        "tags": ["monitoring"],
        "operationId": f"outcomes_{model.name}",
        "summary": f"Store the true classes of rows that {model.name} predicted",
        "description": "An outcome belongs to one day's prediction of its id, and replaces that day's earlier one.",
        "parameters": list_parameters(OutcomeOptions),
        "requestBody": _build_body(content),
        "responses": _build_responses("The outcomes are committed.", "OutcomeReceipt") | build_error_responses(403),
    }


def _build_parameters(group: type[Options], model: ModelArtifact) -> list[Schema]:
    is_supported = {"threshold": model.threshold is not None, "reasons": model.has_reasons}
    return [each for each in list_parameters(group) if is_supported.get(each["name"], True)]


def _build_file_content(example: Schema) -> Schema:
    table = io.StringIO()
    csv.writer(table, lineterminator="\n").writerows([example, example.values()])
    return {"text/csv": {"schema": STRING, "example": table.getvalue()}} | _BINARY_CONTENT


def _build_body(content: Schema) -> Schema:
    return {"required": True, "content": content}


def _build_responses(description: str, type_name: str, *, is_v2: bool = False) -> Schema:
    return {"200": _build_response(description, type_name)} | build_error_responses(*_BODY_STATUSES, is_v2=is_v2)


def _build_response(description: str, type_name: str) -> Schema:
    return {"description": description, "content": {JSON: {"schema": make_reference(type_name)}}}
