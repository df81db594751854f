"""The page that `evaluate` and `monitor` write."""

from logitserve.evaluation.results import Evaluation
from logitserve.messages import OptionFormatter, format_keywords
from logitserve.reports import charts
from logitserve.reports.formatting import create_environment


def render_report(
    evaluation: Evaluation,
    format_options: OptionFormatter = format_keywords,
    windows: charts.Windows = (),
    headline: str | None = None,
) -> str:
    """`windows` are consecutive periods, each with its label. `headline` is a verdict that leads the page."""
    curves = evaluation.curves
    history = []
    if len(windows) > 1:
        history = [charts.plot_drift_history(windows), charts.plot_metric_history(windows, "log_loss")]
    template = create_environment().get_template("report.html")
    return template.render(
        evaluation=evaluation,
        headline=headline,
        notes=[note.render(format_options) for note in evaluation.notes],
        calibration_plot=curves and charts.plot_calibration(curves.calibration),
        decision_plot=curves and charts.plot_decision_curve(curves.decision),
        windows=windows,
        history_plots=[plot for plot in history if plot],
    )
