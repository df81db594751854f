"""Collects what the card shows. The prose is in the templates, which escape all that users wrote."""

from collections.abc import Sequence
from typing import Any

from logitserve.evaluation.sketch import PredictionSketch
from logitserve.messages import Message, MessageLike, format_flags
from logitserve.model.artifact import ModelArtifact
from logitserve.model.coefficients import compute_coefficients
from logitserve.model.encoding import list_regressor_names
from logitserve.model.examples import complete_example, decode_example
from logitserve.model.features import Floats
from logitserve.model.joint_tests import compute_joint_tests
from logitserve.model.prediction_warnings import compute_supported_ranges
from logitserve.model.predictor import Predictor
from logitserve.model.terms import Linear
from logitserve.reports.card.effect_panels import build_panels
from logitserve.reports.card.forest import build_forest
from logitserve.reports.card.performance import summarize_performance
from logitserve.reports.card.scorecard import build_scorecard
from logitserve.reports.formatting import create_environment
from logitserve.reports.odds_ratios import list_odds_ratios
from logitserve.reports.plots.canvas import PALETTE
from logitserve.reports.plots.effects import blend_color
from logitserve.reports.plots.fit import find_boundary_fields, plot_boundary, plot_costs
from logitserve.store.publishing import compute_version

_PACKAGE = "logitserve.reports.card"
_MAX_COEFFICIENT_COUNT = 300
_MAX_FOREST_COUNT = 10


def render_card(
    artifact: ModelArtifact,
    held_out: Sequence[PredictionSketch] = (),
    notes: Sequence[MessageLike] = (),
    warnings: Sequence[MessageLike] = (),
    cost_history: Floats | None = None,
) -> str:
    """`held_out` has a sketch for each repeat of the validation. Without it, the card has no performance plots."""
    coefficients = compute_coefficients(artifact)
    margins = [margin for term in artifact.encoding.terms for margin in term.margins]
    context = _collect_effects(artifact)
    return (
        create_environment(_PACKAGE)
        .get_template("card.html")
        .render(
            context,
            blend_color=blend_color,
            version=compute_version(artifact),
            notes=[Message(note).render(format_flags) for note in notes],
            warnings=[Message(warning).render(format_flags) for warning in warnings],
            scorecard=build_scorecard(artifact),
            performance=summarize_performance(artifact, held_out) if held_out else None,
            coefficients=coefficients[:_MAX_COEFFICIENT_COUNT],
            coefficient_count=len(coefficients),
            has_formula=not context["has_curves"] and len(coefficients) <= _MAX_COEFFICIENT_COUNT,
            clips={margin.field: margin.clip for margin in margins if isinstance(margin, Linear) and margin.clip},
            example=complete_example(artifact),
            supported_ranges=compute_supported_ranges(artifact),
            regressors=list_regressor_names(artifact.features),
            example_probabilities=_predict_example(artifact),
            cost_plot=None if cost_history is None else plot_costs({"cost": cost_history}),
        )
    )


def render_effects(artifact: ModelArtifact) -> str:
    """Return the card's section on effects as a page of its own. It needs nothing but `artifact`."""
    return create_environment(_PACKAGE).get_template("effects_page.html").render(_collect_effects(artifact))


def _collect_effects(artifact: ModelArtifact) -> dict[str, Any]:
    terms, odds_ratios = artifact.encoding.terms, list_odds_ratios(artifact)
    forests = [build_forest(name, odds_ratios) for name in artifact.classes[1:][:_MAX_FOREST_COUNT]]
    boundary_fields = find_boundary_fields(artifact)
    return {
        "model": artifact,
        "class_colors": PALETTE,
        # Without data, neither the range of a number nor its importance is known.
        "panels": build_panels(artifact, odds_ratios) if artifact.histograms else None,
        "forests": [forest for forest in forests if forest],
        "joint_tests": compute_joint_tests(artifact),
        "boundary": plot_boundary(artifact, *boundary_fields) if boundary_fields else None,
        "has_curves": any(margin.shape == "curve" for term in terms for margin in term.margins),
        "has_only_lines": all(margin.shape in ("line", "levels") for term in terms for margin in term.margins),
        "has_interactions": any(len(set(term.fields)) > 1 for term in terms),
    }


def _predict_example(artifact: ModelArtifact) -> dict[str, float]:
    probabilities = Predictor(artifact).predict(decode_example(artifact), intervals=False).probabilities[0]
    return dict(zip(artifact.classes, probabilities.tolist(), strict=True))
