"""JSON Schemas: the declared types, and their specialisations for one model."""

from collections.abc import Iterable
from typing import Any

from pydantic import BaseModel
from pydantic.json_schema import models_json_schema

from logitserve.app.codecs.json_decoder import MAX_ID
from logitserve.app.registry.loaded_model import LoadedModel
from logitserve.model.features import Feature

type Schema = dict[str, Any]

STRING = {"type": "string"}
ROW_ID = {"anyOf": [STRING, {"type": "integer", "minimum": -MAX_ID, "maximum": MAX_ID}]}

REFERENCE_PREFIX = "#/components/schemas/"
_MARKDOWN_ESCAPES = {ord(character): f"&#{ord(character)};" for character in "\\`*_[]<>&~|"}


def make_reference(name: str) -> Schema:
    return {"$ref": REFERENCE_PREFIX + name}


def make_array(items: Schema) -> Schema:
    return {"type": "array", "items": items}


def make_object(required: Schema, optional: Schema | None = None) -> Schema:
    properties = required | (optional or {})
    return {"type": "object", "properties": properties, "required": list(required), "additionalProperties": False}


def escape_markdown(text: str) -> str:
    """Descriptions are rendered as Markdown, in which users' column names must stay text."""
    return text.translate(_MARKDOWN_ESCAPES)


def build_type_schemas(types: Iterable[type[BaseModel]]) -> dict[str, Schema]:
    """The schemas of `types` and of the types that they refer to, by class name."""
    _, document = models_json_schema(
        [(each, "serialization") for each in types], ref_template=REFERENCE_PREFIX + "{model}"
    )
    schemas: dict[str, Schema] = document["$defs"]
    return schemas


def build_model_schemas(loaded: LoadedModel, type_schemas: dict[str, Schema]) -> dict[str, Schema]:
    """The row of one model, and the response types in `type_schemas` narrowed to its classes."""
    model = loaded.model
    fields = {feature.name: _build_feature_schema(feature) for feature in model.features}
    probability = type_schemas["Prediction"]["properties"]["probabilities"]["additionalProperties"]
    class_properties = {
        "prediction": STRING | {"enum": model.classes},
        "probabilities": make_object(dict.fromkeys(model.classes, probability)),
        "intervals": make_object(dict.fromkeys(loaded.predictor.interval_classes, make_reference("Interval"))),
    }
    result = {"oneOf": [make_reference(f"{model.name}.RowPrediction"), make_reference("RowError")]}
    overrides = {
        "Prediction": class_properties,
        "RowPrediction": class_properties,
        "BatchPrediction": {"results": make_array(result)},
    }
    row_id = ROW_ID | {"description": "Optional. It is returned with the prediction."}
    schemas = {f"{model.name}.Row": make_object(fields, {"id": row_id})}
    for type_name, properties in overrides.items():
        name, generic = f"{model.name}.{type_name}", type_schemas[type_name]
        schemas[name] = generic | {"title": name, "properties": generic["properties"] | properties}
    return schemas


def _build_feature_schema(feature: Feature) -> Schema:
    """The label is no `title`, because client generators name classes by titles, and labels repeat across models."""
    schema = feature.build_schema()
    if feature.nullable:
        schema = {"anyOf": [schema, {"type": "null"}]}
    description = "\n\n".join(filter(None, [feature.describe_values(), feature.description]))
    return schema | {"description": escape_markdown(description)}
