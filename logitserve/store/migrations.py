"""From the `model.json` of an earlier release to the current format. The stored file is never rewritten."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from logitserve.model.artifact import Covariance
from logitserve.model.design import compute_slices
from logitserve.model.encoding import Encoding, Imputer, make_regressor_terms
from logitserve.model.features import Category, Feature, Floats, Integers, Number
from logitserve.model.terms import Levels, Linear, MissingIndicator, ModelTerm

type Document = dict[str, Any]


def migrate_document(document: Document) -> Document:
    while (migrate := _MIGRATIONS.get(document["format_version"])) is not None:
        document = migrate(document) | {"format_version": document["format_version"] + 1}
    return document


def _migrate_format_1(document: Document) -> Document:
    migrated = document | _migrate_encoding(document)
    migrated["histograms"] = migrated.pop("spreads")
    if document["training"]["sensitivity"] is not None:
        migrated["training"] = document["training"] | {"threshold_rule": "sensitivity"}
    elif document["threshold"] not in (None, 0.5):
        migrated["training"] = document["training"] | {"threshold_rule": "threshold"}
    return migrated


def _migrate_encoding(document: Document) -> Document:
    """Format 1 has a term for each column, and centres its indicators. Their centres move into the intercept."""
    features = [_parse_feature(feature) for feature in document["features"]]
    by_name = {feature.name: feature for feature in features}
    old_terms = document["encoding"]["terms"]
    terms = list(dict.fromkeys(_convert_term(by_name[term["field"]], term) for term in old_terms))
    columns = _find_columns(by_name, old_terms, terms)
    column_count = compute_slices(terms)[-1].stop
    indicators = [(0.0, 1.0) if term["kind"] == "number" else (term["centre"], term["scale"]) for term in old_terms]
    centres, scales = np.array([(0.0, 1.0), *indicators]).T

    def convert_last_axis(array: Floats) -> Floats:
        converted = _scatter_columns(array / scales, columns, column_count)
        converted[..., 0] -= array @ (centres / scales)
        return converted

    logit_count = len(document["weights"])
    blocks = np.reshape(document["covariance"], (logit_count, len(columns), logit_count, len(columns)))
    blocks = convert_last_axis(convert_last_axis(blocks).transpose(2, 3, 0, 1))
    means = _scatter_columns(np.array([1.0, *centres[1:]]), columns, column_count)
    imputers = _convert_imputers(by_name, document["encoding"])
    return {
        "encoding": Encoding(terms=terms, imputers=imputers, means=means.tolist()).model_dump(),
        "weights": convert_last_axis(np.array(document["weights"])).tolist(),
        "covariance": Covariance.from_matrix(blocks.reshape(logit_count * column_count, -1)).model_dump(),
    }


def _parse_feature(document: Document) -> Feature:
    return (Number if document["type"] == "number" else Category).model_validate(document)


def _convert_term(feature: Feature, term: Document) -> ModelTerm:
    if isinstance(feature, Category):
        return Levels.from_feature(feature)
    if term["kind"] == "missing":
        return MissingIndicator(field=feature.name)
    return Linear(field=feature.name, centre=term["centre"], scale=term["scale"])


def _convert_imputers(features: dict[str, Feature], encoding: Document) -> list[Imputer]:
    terms = make_regressor_terms(list(features.values()))
    columns, column_count = _find_columns(features, encoding["terms"], terms), compute_slices(terms)[-1].stop
    return [
        Imputer.model_validate(
            fill | {"weights": _scatter_columns(np.array(fill["weights"]), columns, column_count).tolist()}
        )
        for fill in encoding["fills"]
    ]


def _find_columns(features: dict[str, Feature], old_terms: list[Document], terms: Sequence[ModelTerm]) -> Integers:
    """The column, among those of `terms`, of the intercept and of each term of format 1."""
    starts = {(term.fields, term.type): part.start for term, part in zip(terms, compute_slices(terms), strict=True)}
    columns = [0]
    for term in old_terms:
        feature = features[term["field"]]
        column = starts[(feature.name,), _convert_term(feature, term).type]
        if isinstance(feature, Category):
            column += feature.level_count if term["kind"] == "missing" else int(feature.get_index(term["level"]))
        columns.append(column)
    return np.array(columns)


def _scatter_columns(array: Floats, columns: Integers, column_count: int) -> Floats:
    scattered = np.zeros((*array.shape[:-1], column_count))
    scattered[..., columns] = array
    return scattered


def _migrate_format_2(document: Document) -> Document:
    """Format 3 only adds keys, and each default gives the behaviour of format 2."""
    return document


_MIGRATIONS: dict[int, Callable[[Document], Document]] = {1: _migrate_format_1, 2: _migrate_format_2}
