"""What `train` and `recalibrate` print."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import count

from logitserve.evaluation.evaluation_summary import format_estimate
from logitserve.evaluation.metrics import METRIC_LABELS
from logitserve.messages import Message
from logitserve.model.artifact import ModelArtifact, TrainingSummary
from logitserve.model.names import format_list, format_row_count, format_table
from logitserve.model.terms import Interaction, Spline
from logitserve.reports.formatting import format_p_value, format_ratio
from logitserve.reports.odds_ratios import OddsRatio, list_odds_ratios
from logitserve.training.validation.dominance import describe_dominant_field

_MAX_ODDS_RATIO_COUNT = 40
_RARE_SHARE = 0.1
_COVARIANCE_NOTES = {"model": "", "robust": ", with robust standard errors", "cluster": ", clustered by id"}


def describe_results(model: ModelArtifact) -> str:
    training = model.training
    assert training is not None
    method = f"{training.repeats} × {training.folds}-fold cross-validation"
    if training.time_column is not None:
        method = f"the later rows by {training.time_column}, each predicted from earlier ones"
    lines = []
    if training.prevalence is not None:
        lines.append(
            f"\nEvery figure is for a population in which {training.prevalence * 100:g}% are {model.positive}."
        )
    lines += [*_describe_metrics(model, method, training.class_shares), *_describe_terms(model)]
    lines += [*_describe_odds_ratios(model, training), *_describe_decisions(model)]
    return "\n".join([*lines, *(f"\n{question}" for question in describe_dominant_field(model))])


def describe_recalibration(model: ModelArtifact) -> str:
    summary = model.recalibration
    assert summary is not None
    rows = [("intercept", format_estimate(summary.intercept))]
    rows.append(("slope", format_estimate(summary.slope) or "1, not estimated"))
    lines = [
        f"Recalibrated {model.name} {model.provenance.parent} on {format_row_count(summary.rows)}",
        f"\nThe new log-odds are intercept + slope × the old ones (95% intervals)\n{format_table(rows)}",
        *_describe_metrics(model, f"{summary.folds}-fold cross-validation on these rows", summary.class_shares),
    ]
    return "\n".join([*lines, *_describe_decisions(model)])


def _describe_decisions(model: ModelArtifact) -> list[str]:
    if model.threshold is None:
        return []
    aim, training = "", model.training
    if training and training.sensitivity is not None:
        aim = f", set for {training.sensitivity * 100:g}% sensitivity"
    elif training and training.cost_ratio is not None:
        aim = f", since a miss costs {training.cost_ratio:g} times as much as a false alarm"
    lines = [f"\nIt predicts {model.positive} from a probability of {model.threshold:.4g}{aim}."]
    return [*lines, model.points.describe(model.adverse_class)] if model.points else lines


def _describe_metrics(model: ModelArtifact, method: str, class_shares: list[float]) -> list[str]:
    names, lines = list(model.metrics), []
    if model.positive and class_shares[1] < _RARE_SHARE:
        names.sort(key=lambda name: (name not in ("sensitivity", "precision"), name == "accuracy"))
        lines.append(
            f"\nOnly {class_shares[1]:.1%} of the cases are {model.positive}, so accuracy says little. "
            f"The model detects {model.metrics['sensitivity'].value:.1%} of them."
        )
    table = [["", "model", "baseline (always the most frequent class)"]]
    table += [[METRIC_LABELS[n], format_estimate(model.metrics[n]), f"{model.baseline[n]:.3f}"] for n in names]
    if linear := model.training and model.training.linear_metrics:
        cells = ["linear model", *(f"{linear[name].value:.3f}" if name in linear else "" for name in names)]
        for row, cell in zip(table, cells, strict=True):
            row.insert(2, cell)
    return [*lines, f"\nHeld-out metrics ({method}, 95% intervals)", format_table(table)]


def _describe_terms(model: ModelArtifact) -> list[str]:
    names = {
        title: [term.name for term in model.encoding.terms if isinstance(term, term_type)]
        for title, term_type in (("Curves", Spline), ("Interactions", Interaction))
    }
    lines = [f"{title}, plotted in the model card: {format_list(each, 20)}" for title, each in names.items() if each]
    return ["", *lines] if lines else []


def _describe_odds_ratios(model: ModelArtifact, training: TrainingSummary) -> list[str]:
    ratios = list_odds_ratios(model)
    if not ratios:
        return []
    table = [_format_odds_ratio(each, model) for each in _choose_odds_ratios(ratios)]
    subject = f"of {model.positive}" if model.positive else f"against {model.classes[0]}"
    lines = [
        f"\nOdds ratios {subject} (95% intervals{_COVARIANCE_NOTES[training.covariance_type]})",
        format_table([("", "", "odds ratio", "p-value"), *table]),
    ]
    if len(ratios) > len(table):
        lines.append(f"  and {len(ratios) - len(table):,} more in the model card")
    if training.terms != "linear":
        lines.append("  These rows also chose the terms and their shrinkage, so the p-values are only approximate.")
    return lines


def _choose_odds_ratios(ratios: list[OddsRatio]) -> list[OddsRatio]:
    """As many as fit. The fields take turns, so that one category's levels do not displace the other fields."""
    counters = defaultdict[tuple[str, str], Iterator[int]](count)
    turns = sorted((next(counters[each.class_name, each.feature.name]), index) for index, each in enumerate(ratios))
    return [ratios[index] for index in sorted(index for _, index in turns[:_MAX_ODDS_RATIO_COUNT])]


def _format_odds_ratio(ratio: OddsRatio, model: ModelArtifact) -> tuple[str, str, str, str]:
    low, value, high = map(format_ratio, ratio.ratios)
    name = ratio.feature.name if model.positive else f"{ratio.class_name}: {ratio.feature.name}"
    return name, str(Message(ratio.change)), f"{value} ({low} to {high})", format_p_value(ratio.p_value)
