"""The predictor in SQL: imputation, logits, probabilities, the predicted class and contributions."""

import numpy as np
from sqlglot import exp

from logitserve.interop.sql.dates import build_derived_stages
from logitserve.interop.sql.decisions import write_points, write_reasons
from logitserve.interop.sql.expressions import (
    Expression,
    Stage,
    add_stage,
    clip_value,
    find_greatest,
    find_index,
    make_case,
    make_coalesce,
    make_column,
    make_difference,
    make_null_test,
    make_number,
    make_quotient,
    make_sum,
    make_text,
    merge_stages,
    select_by_index,
)
from logitserve.interop.sql.inputs import ERROR_COLUMN, get_value_column
from logitserve.interop.sql.terms import TermWriter
from logitserve.model.artifact import ModelArtifact
from logitserve.model.contributions import compute_field_shares
from logitserve.model.encoding import make_regressor_terms
from logitserve.model.features import Floats, Number
from logitserve.model.predictor import MIN_LOGIT


def build_output_stages(model: ModelArtifact, *, explain: bool, reason_count: int) -> tuple[list[Stage], Stage]:
    """The stages that follow those of the inputs, and the columns that the query adds."""
    given = {feature.name: make_column(get_value_column(index)) for index, feature in enumerate(model.features)}
    stages, given = _build_derived_stages(model, given)
    scaling, scaled = _build_scaling_stage(model, given)
    imputation, imputed, regressors = _build_imputation_stages(model, given, scaled)
    stages += [scaling, *imputation]
    writer = TermWriter(model.encoding.terms, given, imputed, "_ls_margin")
    weights = np.array([[0.0] * model.encoding.column_count, *model.weights])  # The first class has logit 0.
    stages.append(writer.stage)

    logits = add_stage(stages, "logit", [writer.write_product(row) for row in weights])
    (largest,) = add_stage(stages, "largest", [find_greatest(logits)])
    powers = add_stage(
        stages, "power", [exp.Exp(this=clip_value(make_difference(z, largest), MIN_LOGIT, 0)) for z in logits]
    )
    (total,) = add_stage(stages, "total", [make_sum(powers)])
    probabilities = [make_quotient(power, total) for power in powers]
    classes = [make_text(name) for name in model.classes]
    if model.threshold is None:
        (predicted,) = add_stage(stages, "predicted", [find_index(logits, largest)])
        prediction = select_by_index(predicted, classes)
    else:
        prediction = make_case([(probabilities[1] >= make_number(model.threshold), classes[1])], classes[0])

    outputs = {"prediction": prediction}
    outputs |= {f"probability_{name}": value for name, value in zip(model.classes, probabilities, strict=True)}
    if model.points:
        outputs["points"] = write_points(model, model.points, logits[1])
    if reason_count:
        outputs |= write_reasons(model, reason_count, stages, writer, regressors)
    if model.points or reason_count:
        outputs["adverse"] = make_text(str(model.adverse_class))
    if explain and model.threshold is None:
        others = [make_case([(predicted.eq(k), make_number(-1e300))], z) for k, z in enumerate(logits)]
        others = add_stage(stages, "other", others)
        (versus,) = add_stage(stages, "versus", [find_index(others, find_greatest(others))])
        outputs |= {"explained_class": prediction, "explained_versus": select_by_index(versus, classes)}
        for name, by_class in _write_explanation(model, writer, weights).items():
            parts = add_stage(stages, "part", by_class, merge=True)
            outputs[name] = make_difference(select_by_index(predicted, parts), select_by_index(versus, parts))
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


def _build_imputation_stages(
    model: ModelArtifact, given: Stage, scaled: Stage
) -> tuple[list[Stage], Stage, TermWriter | None]:
    """The stages, each field's value after imputation, and the writer of the regressors if there are any."""
    imputers = model.encoding.imputers
    at_means = scaled | {each.field: make_coalesce(scaled[each.field], make_number(each.mean)) for each in imputers}
    if not (regressions := [imputer for imputer in imputers if imputer.weights]):
        return [], at_means, None
    terms = make_regressor_terms(model.features, model.encoding.regressor_clips)
    writer = TermWriter(terms, given, at_means, "_ls_regressor")
    stages = [writer.stage]
    estimates = [
        make_case(
            [(make_null_test(given[each.field]), writer.write_product(np.array(each.weights)))], at_means[each.field]
        )
        for each in regressions
    ]
    columns = add_stage(stages, "imputed", estimates)
    return (
        stages,
        at_means | {imputer.field: column for imputer, column in zip(regressions, columns, strict=True)},
        writer,
    )


def _write_explanation(model: ModelArtifact, writer: TermWriter, weights: Floats) -> dict[str, list[Expression]]:
    """The baseline and each field's contribution, for each class against the first."""
    means = model.encoding.get_means()
    explanation = {"baseline": [make_number(baseline) for baseline in weights @ means]}
    for feature, shares in zip(model.features, compute_field_shares(model).T, strict=True):
        explanation[f"contribution_{feature.name}"] = [writer.write_centred_product(w, means) for w in weights * shares]
    return explanation
