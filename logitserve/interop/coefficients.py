"""Import of a two-class model from a table of coefficients, as a paper prints them."""

import math
from collections import Counter
from datetime import UTC, datetime
from typing import Any

import numpy as np

from logitserve.exceptions import InputError
from logitserve.interop.coefficient_table import CoefficientRow, read_coefficient_rows
from logitserve.interop.fields import make_field_names
from logitserve.interop.options import CoefficientOptions, ImportOptions
from logitserve.interop.term_parser import TERM_SYNTAX, Factor, ModelColumns
from logitserve.interop.verification import check_probabilities, generate_values
from logitserve.messages import Notifier, Option
from logitserve.model.artifact import ImportSummary, ModelArtifact
from logitserve.model.encoding import Encoding
from logitserve.model.examples import choose_example
from logitserve.model.features import Category, Feature, Floats, Number
from logitserve.model.names import normalize_level
from logitserve.model.predictor import Predictor, compute_probabilities
from logitserve.model.terms import Interaction, Levels, Linear, ModelTerm
from logitserve.tables.cells import format_text
from logitserve.tables.options import ReadOptions
from logitserve.tables.sources import open_table
from logitserve.tables.table import RecordBatch

_OPPOSITE_LEVELS = {"true": "false", "false": "true", "yes": "no", "no": "yes"}
_OTHER_LEVEL = "other"


def import_coefficients(
    name: str,
    source: Any,
    options: ImportOptions,
    coefficient_options: CoefficientOptions,
    reading: ReadOptions,
    notify: Notifier,
    data: Any = None,
) -> ModelArtifact:
    """`source` is a table with the columns `term` and `estimate`. `data` is a table that the model takes."""
    classes = list(coefficient_options.classes or ())
    if not len(classes) == len({normalize_level(label) for label in classes} - {""}) == 2:
        raise InputError(t"Name two different classes, with {Option('classes', 'NEGATIVE,POSITIVE')}.")
    rows = read_coefficient_rows(source, reading, None if data is None else _read_columns(data), notify)
    rows = _separate_mixed_transforms(rows, notify)
    _check_scale(rows)
    features = _make_features(rows, notify)
    terms, weights = _make_terms(rows, features)
    model = ModelArtifact(
        name=name,
        description=options.description or f"Predicts {classes[1]} against {classes[0]}. Imported from coefficients.",
        trained_at=datetime.now(UTC),
        target=options.target or "outcome",
        classes=classes,
        spellings=[classes],
        threshold=0.5 if options.threshold is None else options.threshold,
        features=list(features.values()),
        example=choose_example(list(features.values()), np.ones((1, len(features)))),
        encoding=Encoding(terms=terms),
        weights=[weights],
        imported=ImportSummary(source="coefficients"),
    )
    values = generate_values(model.features, 200)
    expected = compute_probabilities(_evaluate_formula(rows, features, values)[:, None])
    actual = Predictor(model).predict(values).probabilities
    check_probabilities(actual, expected, "The import differs from the coefficients", values.__getitem__)
    return model


def _read_columns(data: Any) -> ModelColumns:
    with open_table(data, ReadOptions(), []) as table:
        names, batch = table.names or [], RecordBatch.concatenate(table.batches)
    return ModelColumns(names, lambda name: format_text(batch.get_column(names.index(name))).unique().to_list())


def _separate_mixed_transforms(rows: list[CoefficientRow], notify: Notifier) -> list[CoefficientRow]:
    """A field has one transform. Beside `dose`, `log(dose)` is therefore a field of its own."""
    factors = dict.fromkeys(factor for row in rows for factor in row.factors)
    renamed = {}
    for factor in factors:
        if factor.transform and any(each.key == factor.key and each.transform != factor.transform for each in factors):
            renamed[factor] = Factor(label := f"{factor.transform}({factor.label})")
            notify(f"{factor.label} has terms on two scales, so {label} is a field that the caller computes.")
    return [row._replace(factors=tuple(renamed.get(each, each) for each in row.factors)) for row in rows]


def _check_scale(rows: list[CoefficientRow]) -> None:
    """Odds ratios are all positive, and give the reference level of a category the value 1."""
    if any(row.estimate <= 0 for row in rows):
        return
    level_rows = [row for row in rows if len(row.factors) == 1 and row.factors[0].level is not None]
    level_counts = Counter(row.factors[0].key for row in level_rows)
    for row in level_rows:
        if row.estimate == 1 and level_counts[row.factors[0].key] > 1:
            raise InputError(
                f"{row.location}: the estimates look like odds ratios, with 1 for this reference level. Take their "
                "natural logarithms or, if they are log-odds, add the reference level with the estimate 0."
            )


def _make_features(rows: list[CoefficientRow], notify: Notifier) -> dict[str, Feature]:
    """By normalised name, in the order of the table."""
    groups: dict[str, list[tuple[Factor, CoefficientRow]]] = {}
    for row in rows:
        for factor in row.factors:
            groups.setdefault(factor.key, []).append((factor, row))
    labels = [group[0][0].label for group in groups.values()]
    features: dict[str, Feature] = {}
    for (key, group), name, label in zip(groups.items(), make_field_names(labels), labels, strict=True):
        if len({factor.level is None for factor, _ in group}) > 1:
            raise InputError(
                f"{group[-1][1].location}: {label} is written both with and without a level. {TERM_SYNTAX}"
            )
        if group[0][0].level is None:
            features[key] = Number(name=name, label=label, transform=group[0][0].transform)
        else:
            estimates = [(factor.level or "", row.estimate) for factor, row in group]
            features[key] = _make_category(name, label, estimates, notify)
    return features


def _make_category(name: str, label: str, estimates: list[tuple[str, float]], notify: Notifier) -> Category:
    """The reference level has the estimate 0. If none has, it is the opposite of a lone yes or true, or any other."""
    levels: dict[str, str] = {}
    for level, _ in estimates:
        levels.setdefault(normalize_level(level), level)
    effective = {normalize_level(level) for level, estimate in estimates if estimate}
    references = [key for key in levels if key not in effective]
    if not references and len(levels) == 1 and (opposite := _OPPOSITE_LEVELS.get(next(iter(levels)))):
        references, levels[opposite] = [opposite], opposite
    if levels.keys() == {"false", "true"}:
        return Category(
            type="boolean", name=name, label=label, levels=["false", "true"], reference=[*references, "false"][0]
        )
    if references:
        return Category(name=name, label=label, levels=list(levels.values()), reference=levels[references[0]])
    notify(
        f"{label} has no reference level, so every level that is not listed counts as the reference, with a warning. "
        f'To accept known levels only, add a row "{label}=LEVEL" with the estimate 0.'
    )
    reference = "unlisted" if _OTHER_LEVEL in levels else _OTHER_LEVEL
    return Category(name=name, label=label, levels=[*levels.values(), reference], reference=reference, pooled=True)


def _make_terms(rows: list[CoefficientRow], features: dict[str, Feature]) -> tuple[list[ModelTerm], list[float]]:
    margins = {
        key: Levels.from_feature(feature) if isinstance(feature, Category) else Linear(field=feature.name)
        for key, feature in features.items()
    }
    tensors: dict[tuple[str, ...], Floats] = {(): np.zeros(())}
    tensors |= {(key,): np.zeros(margin.column_count) for key, margin in margins.items()}
    for row in rows:
        keys = tuple(factor.key for factor in row.factors)
        indices = tuple(_get_column(features[factor.key], factor) for factor in row.factors)
        if keys[::-1] in tensors:
            keys, indices = keys[::-1], indices[::-1]
        tensors.setdefault(keys, np.zeros([margins[key].column_count for key in keys]))[indices] = row.estimate
    terms: list[ModelTerm] = [*margins.values()]
    terms += [Interaction(first=margins[keys[0]], second=margins[keys[1]]) for keys in tensors if len(keys) == 2]
    return terms, np.concatenate([tensor.ravel() for tensor in tensors.values()]).tolist()


def _get_column(feature: Feature, factor: Factor) -> int:
    return int(feature.get_index(factor.level)) if isinstance(feature, Category) else 0


def _evaluate_formula(rows: list[CoefficientRow], features: dict[str, Feature], values: Floats) -> Floats:
    columns = dict(zip(features, values.T, strict=True))
    logits = np.zeros(len(values))
    for row in rows:
        factors = [
            features[f.key].to_model_scale(columns[f.key])
            if f.level is None
            else columns[f.key] == _get_column(features[f.key], f)
            for f in row.factors
        ]
        logits += math.prod(factors, start=row.estimate)
    return logits
