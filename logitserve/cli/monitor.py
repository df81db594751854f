"""`logitserve monitor`."""

import os
from typing import Any

from logitserve.cli.arguments import Commands, add_command
from logitserve.cli.output import format_json, print_output
from logitserve.messages import format_flags
from logitserve.monitoring.options import MonitorOptions
from logitserve.options import parse_options


def add_commands(commands: Commands) -> None:
    add = add_command(commands, run_monitor, "Check a served model against its prediction log.", MonitorOptions)
    add("name", metavar="NAME", help="the model")
    default_log = os.environ.get("LOGITSERVE_PREDICTION_LOG")
    add("--prediction-log", metavar="PATH_OR_URL", default=default_log, help="default: LOGITSERVE_PREDICTION_LOG")
    add("--json", action="store_true", help="print JSON")
    add("--check", action="store_true", help="exit with status 1 unless the verdict is stable")
    add("--report", metavar="FILE", help="write an HTML page with plots")
    add("--forget", metavar="ID", action="append", help="instead, delete this id's rows from the log; repeatable")


def run_monitor(
    name: str,
    models: str | None,
    prediction_log: str | None,
    json: bool,
    check: bool,
    report: str | None,
    forget: list[str] | None,
    **options: Any,
) -> int:
    from logitserve.monitoring.monitor import monitor_model
    from logitserve.monitoring.monitor_summary import describe_monitoring
    from logitserve.store.versions import Store

    store = Store.from_directory(models)
    if forget:
        from logitserve.monitoring.deletion import forget_ids

        deleted = forget_ids(prediction_log, name, forget, store.list_names())
        print(f"Deleted from {name}. Predictions: {deleted.predictions:,}. Outcomes: {deleted.outcomes:,}.")
        return 0
    result = monitor_model(store, name, prediction_log, *parse_options(options, MonitorOptions))
    if report:
        from logitserve.reports.monitor_page import render_monitoring_report
        from logitserve.tables.output import open_output

        model = store.load(name, result.version).model
        with open_output(report, prediction_log) as file:
            file.write(render_monitoring_report(result, format_flags, model).encode())
    print_output(format_json(result) if json else describe_monitoring(result))
    return 1 if check and result.verdict != "stable" else 0
