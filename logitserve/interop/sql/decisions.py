"""Points and reasons in SQL. `logitserve.model.reasons` defines the reasons."""

from collections import defaultdict

import numpy as np
from sqlglot import exp

from logitserve.interop.sql.expressions import (
    Expression,
    Stage,
    add_stage,
    cast_to,
    clip_value,
    find_greatest,
    find_index,
    make_case,
    make_difference,
    make_integer,
    make_membership_test,
    make_null_test,
    make_number,
    make_product,
    make_quotient,
    make_sum,
    make_text,
    select_by_index,
)
from logitserve.interop.sql.terms import TermWriter
from logitserve.model.artifact import ModelArtifact
from logitserve.model.contributions import compute_field_shares
from logitserve.model.decisions import PointScale
from logitserve.model.encoding import Encoder
from logitserve.model.predictor import MIN_LOGIT
from logitserve.model.reasons import MIN_CHANGE, MIN_CONTRIBUTION, ImputationSources


def write_points(model: ModelArtifact, scale: PointScale, logit: Expression) -> Expression:
    change = make_product(make_number(model.adverse_sign * scale.factor), clip_value(logit, MIN_LOGIT, -MIN_LOGIT))
    return make_difference(make_number(scale.offset), change)


def write_reasons(
    model: ModelArtifact, count: int, stages: list[Stage], writer: TermWriter, regressors: TermWriter | None
) -> Stage:
    """Append to `stages`, and return the columns of reasons. `regressors` is None if no number is regressed."""
    weights, means = model.adverse_sign * np.array(model.weights[0]), model.encoding.get_means()
    addends: list[list[Expression]] = [[] for _ in model.features]
    if regressors is not None:
        writer, addends = _write_imputation_sources(model, stages, writer, regressors)
    for own, shares in zip(addends, compute_field_shares(model).T, strict=True):
        own.append(writer.write_centred_product(weights * shares, means))
    contributions = add_stage(stages, "contribution", list(map(make_sum, addends)))

    # The index 0 stands for no reason. It wins unless a field that is not chosen yet exceeds the minimum.
    texts = [cast_to(exp.Null(), "text"), *map(make_text, model.reason_texts)]
    chosen: list[Expression] = []
    for number in range(min(count, len(contributions))):
        candidates = [make_number(MIN_CONTRIBUTION)]
        for index, contribution in enumerate(contributions, 1):
            exclusions = [(make_membership_test(make_integer(index), chosen), make_number(0))] if chosen else []
            candidates.append(make_case(exclusions, contribution))
        chosen += add_stage(stages, f"reason_{number}", [find_index(candidates, find_greatest(candidates))])
    reasons = [*(select_by_index(index, texts) for index in chosen), *[texts[0]] * (count - len(chosen))]
    return {f"reason_{number}": reason for number, reason in enumerate(reasons, 1)}


def _write_imputation_sources(
    model: ModelArtifact, stages: list[Stage], writer: TermWriter, regressors: TermWriter
) -> tuple[TermWriter, list[list[Expression]]]:
    """Return the terms with each missing number at its average estimate, and what each field adds through them."""
    sources = ImputationSources(model, Encoder(model.features, model.encoding))
    is_missing = {each.field: make_null_test(writer.given[each.field]) for each in sources.imputers}
    at_average = {
        name: make_case([(test, make_number(estimate))], writer.imputed[name])
        for (name, test), estimate in zip(is_missing.items(), sources.average_estimates, strict=True)
    }
    average_writer = TermWriter(model.encoding.terms, writer.given, writer.imputed | at_average, "_ls_average")
    stages.append(average_writer.stage)

    effects = defaultdict[str, list[Expression]](list)
    for term, columns in zip(model.encoding.terms, model.encoding.slices, strict=True):
        names = [name for name in is_missing if name in term.fields]
        weights = np.zeros(model.encoding.column_count)
        weights[columns] = model.adverse_sign * np.array(model.weights[0][columns])
        for name in names:
            change = make_difference(writer.write_product(weights), average_writer.write_product(weights))
            halves = [(is_missing[other], make_number(0.5)) for other in names if other != name]
            effects[name].append(make_product(make_case(halves, make_number(1)), change))
    slopes = []
    for name in is_missing:
        distance = make_difference(writer.imputed[name], at_average[name])
        slope = make_quotient(make_sum(effects[name]), distance)
        slopes.append(make_case([(exp.Abs(this=distance) > make_number(MIN_CHANGE), slope)], make_number(0)))
    slopes = add_stage(stages, "slope", slopes)
    return average_writer, [
        [
            make_product(slope, regressors.write_centred_product(own, sources.regressor_means))
            for slope, imputer in zip(slopes, sources.imputers, strict=True)
            if (own := shares * imputer.weights).any()
        ]
        for shares in sources.regressor_shares.T
    ]
