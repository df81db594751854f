"""The predictor in SQL: imputation, logits, probabilities, the predicted class and contributions."""

import numpy as np
from sqlglot import exp

from logitserve.interop.sql.dates import build_derived_stages
from logitserve.interop.sql.expressions import (
    Expression,
    Stage,
    clip_value,
    make_case,
    make_coalesce,
    make_column,
    make_difference,
    make_integer,
    make_null_test,
    make_number,
    make_quotient,
    make_sum,
    make_text,
    merge_stages,
)
from logitserve.interop.sql.inputs import ERROR_COLUMN, get_value_column
from logitserve.interop.sql.terms import TermWriter
from logitserve.model.artifact import ModelArtifact
from logitserve.model.contributions import compute_field_shares
from logitserve.model.encoding import make_regressor_terms
from logitserve.model.features import Floats, Number
from logitserve.model.predictor import MIN_LOGIT


def build_output_stages(model: ModelArtifact, *, explain: bool) -> tuple[list[Stage], Stage]:
    """The stages that follow those of the inputs, and the columns that the query adds."""
    given = {feature.name: make_column(get_value_column(index)) for index, feature in enumerate(model.features)}
    stages, given = _build_derived_stages(model, given)
    scaling, scaled = _build_scaling_stage(model, given)
    imputation, imputed = _build_imputation_stages(model, given, scaled)
    stages += [scaling, *imputation]
    writer = TermWriter(model.encoding.terms, given, imputed, "_ls_margin")
    weights = np.array([[0.0] * model.encoding.column_count, *model.weights])  # The first class has logit 0.
    stages.append(writer.stage)

    logits = _add_stage(stages, "logit", [writer.write_product(row) for row in weights])
    (largest,) = _add_stage(stages, "largest", [_find_greatest(logits)])
    powers = _add_stage(
        stages, "power", [exp.Exp(this=clip_value(make_difference(z, largest), MIN_LOGIT, 0)) for z in logits]
    )
    (total,) = _add_stage(stages, "total", [make_sum(powers)])
    probabilities = [make_quotient(power, total) for power in powers]
    classes = [make_text(name) for name in model.classes]
    if model.threshold is None:
        (predicted,) = _add_stage(stages, "predicted", [_find_index(logits, largest)])
        prediction = _select_by_index(predicted, classes)
    else:
        prediction = make_case([(probabilities[1] >= make_number(model.threshold), classes[1])], classes[0])

    outputs = {"prediction": prediction}
    outputs |= {f"probability_{name}": value for name, value in zip(model.classes, probabilities, strict=True)}
    if explain and model.threshold is None:
        others = [make_case([(predicted.eq(k), make_number(-1e300))], z) for k, z in enumerate(logits)]
        others = _add_stage(stages, "other", others)
        (versus,) = _add_stage(stages, "versus", [_find_index(others, _find_greatest(others))])
        outputs |= {"explained_class": prediction, "explained_versus": _select_by_index(versus, classes)}
        for name, by_class in _write_explanation(model, writer, weights).items():
            parts = _add_stage(stages, "part", by_class, merge=True)
            outputs[name] = make_difference(_select_by_index(predicted, parts), _select_by_index(versus, parts))
    elif explain:
        outputs |= {"explained_class": classes[1], "explained_versus": classes[0]}
        outputs |= {name: by_class[1] for name, by_class in _write_explanation(model, writer, weights).items()}
    error = make_column(ERROR_COLUMN)
    return stages, {name: make_case([(make_null_test(error), value)]) for name, value in outputs.items()} | {
        "error": error
    }


def _build_derived_stages(model: ModelArtifact, fields: Stage) -> tuple[list[Stage], Stage]:
    """The stages, and the value of each variable."""
    pipelines, variables = [], dict(fields)
    for index, variable in enumerate(model.encoding.derived):
        sources = [fields[name] for name in variable.sources]
        stages, variables[variable.name] = build_derived_stages(variable, sources, f"_ls_derived_{index}")
        pipelines.append(stages)
    return merge_stages(pipelines), variables


def _build_scaling_stage(model: ModelArtifact, given: Stage) -> tuple[Stage, Stage]:
    """The stage, and each variable on the model's scale. A special code is NULL, so that the mean replaces it."""
    stage: Stage = {}
    scaled = dict(given)
    for index, number in enumerate(model.features):
        if isinstance(number, Number) and (number.transform or number.special):
            value = given[number.name]
            result = {None: value, "log": exp.Ln(this=value), "log1p": exp.Ln(this=value + 1)}[number.transform]
            codes = [(value.eq(make_number(code)), exp.Null()) for code in number.special]
            stage[f"_ls_scaled_{index}"] = make_case(codes, result)
            scaled[number.name] = make_column(f"_ls_scaled_{index}")
    return stage, scaled


def _build_imputation_stages(model: ModelArtifact, given: Stage, scaled: Stage) -> tuple[list[Stage], Stage]:
    """The stages, and each field's value after imputation."""
    imputers = model.encoding.imputers
    at_means = scaled | {each.field: make_coalesce(scaled[each.field], make_number(each.mean)) for each in imputers}
    if not (regressions := [imputer for imputer in imputers if imputer.weights]):
        return [], at_means
    terms = make_regressor_terms(model.features, model.encoding.regressor_clips)
    writer = TermWriter(terms, given, at_means, "_ls_regressor")
    stages = [writer.stage]
    estimates = [
        make_case(
            [(make_null_test(given[each.field]), writer.write_product(np.array(each.weights)))], at_means[each.field]
        )
        for each in regressions
    ]
    columns = _add_stage(stages, "imputed", estimates)
    return stages, at_means | {imputer.field: column for imputer, column in zip(regressions, columns, strict=True)}


def _write_explanation(model: ModelArtifact, writer: TermWriter, weights: Floats) -> dict[str, list[Expression]]:
    """The baseline and each field's contribution, for each class against the first."""
    means = model.encoding.get_means()
    explanation = {"baseline": [make_number(baseline) for baseline in weights @ means]}
    for feature, shares in zip(model.features, compute_field_shares(model).T, strict=True):
        own_weights = weights * shares
        own_weights[:, 0] = -own_weights @ means
        explanation[f"contribution_{feature.name}"] = [writer.write_product(row) for row in own_weights]
    return explanation


def _add_stage(stages: list[Stage], name: str, values: list[Expression], *, merge: bool = False) -> list[Expression]:
    """References to `values`, which become a new stage or, with `merge`, join the last one."""
    if not merge:
        stages.append({})
    names = [f"_ls_{name}_{index}" for index in range(len(stages[-1]), len(stages[-1]) + len(values))]
    stages[-1] |= dict(zip(names, values, strict=True))
    return [make_column(each) for each in names]


def _find_greatest(values: list[Expression]) -> Expression:
    return exp.Greatest(this=values[0], expressions=values[1:], ignore_nulls=True)


def _find_index(values: list[Expression], value: Expression) -> Expression:
    return make_case([(each, make_integer(index)) for index, each in enumerate(values)], subject=value)


def _select_by_index(index: Expression, values: list[Expression]) -> Expression:
    return make_case([(make_integer(k), value) for k, value in enumerate(values)], subject=index)
