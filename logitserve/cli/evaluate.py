"""`logitserve evaluate` and `logitserve recalibrate`."""

import shlex
from typing import Any

import logitserve
from logitserve.cli.arguments import FILE_HELP, Commands, add_command, add_model_arguments
from logitserve.cli.output import format_json, print_note, print_output
from logitserve.cli.publishing import add_publishing_arguments, publish_model
from logitserve.evaluation.options import EvaluationOptions
from logitserve.messages import format_flags
from logitserve.tables.options import SourceOptions
from logitserve.training.options import RecalibrationOptions


def add_commands(commands: Commands) -> None:
    add = add_command(commands, run_evaluate, "Validate a model on new data.", EvaluationOptions, SourceOptions)
    add_model_arguments(add)
    add("file", metavar="FILE", help=FILE_HELP)
    add("--json", action="store_true", help="print JSON")
    add("--check", action="store_true", help="exit with 1 on a bad verdict, or if the rows allow none")
    purpose = "Correct a model's probabilities on new data, and store it as a new version."
    add = add_command(commands, run_recalibrate, purpose, RecalibrationOptions, SourceOptions)
    add_model_arguments(add)
    add("file", metavar="FILE", help=FILE_HELP)
    add_publishing_arguments(add)


def run_evaluate(
    name: str, file: str, version: str | None, models: str | None, json: bool, check: bool, **options: Any
) -> int:
    from logitserve.evaluation.evaluation_summary import describe_evaluation, list_check_failures

    model = logitserve.load_model(name, version, models)
    source = "URL" if "query" in options else file  # The URL of a database may hold a password.
    command = ["logitserve", "recalibrate", name, source]
    command += [*(["--version", version] if version else []), *(["--models", models] if models else [])]
    evaluation = model.compute_evaluation(
        file,
        notify=print_note,
        format_options=format_flags,
        format_recalibration=lambda flags: f"{shlex.join(command)} {format_flags(flags)}".rstrip(),
        **options,
    )
    print_output(format_json(evaluation) if json else describe_evaluation(evaluation))
    needs_comparison = "against" in options or "against_column" in options
    if check and (failures := list_check_failures(evaluation, needs_comparison=needs_comparison)):
        print_note(f"The check failed: {'; '.join(failures)}.")
        return 1
    return 0


def run_recalibrate(
    name: str,
    file: str,
    version: str | None,
    models: str | None,
    no_promote: bool,
    note: str | None,
    json: bool,
    **options: Any,
) -> int:
    from logitserve.training.training_summary import describe_recalibration

    parent = logitserve.load_model(name, version, models)
    model = parent.recalibrate(file, notify=print_note, format_options=format_flags, **options)
    (print_note if json else print_output)(describe_recalibration(model.artifact))
    return publish_model(model, models, no_promote, note, json)
