"""The page that `evaluate` writes."""

from logitserve.evaluation.results import Evaluation
from logitserve.messages import OptionFormatter, format_keywords
from logitserve.model.artifact import ModelArtifact
from logitserve.reports.formatting import create_environment
from logitserve.reports.plots.performance import plot_calibration, plot_decision_curve


def render_report(
    evaluation: Evaluation,
    format_options: OptionFormatter = format_keywords,
    model: ModelArtifact | None = None,
    template_name: str = "evaluation.html",
    **context: object,
) -> str:
    """With `model`, a field is shown by its label, and otherwise by its name."""
    return (
        create_environment()
        .get_template(template_name)
        .render(
            context,
            evaluation=evaluation,
            field_labels={name: variable.label for name, variable in model.variables.items()} if model else {},
            notes=[note.render(format_options) for note in evaluation.notes],
            plot_calibration=plot_calibration,
            plot_decision_curve=plot_decision_curve,
        )
    )
