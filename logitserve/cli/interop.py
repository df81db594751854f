"""`logitserve import` and `logitserve export`."""

import argparse
import sys
from typing import Any

import logitserve
from logitserve.cli.arguments import Commands, add_command, add_model_arguments
from logitserve.cli.output import print_note
from logitserve.cli.publishing import add_publishing_arguments, publish_model
from logitserve.interop.options import CoefficientOptions, ExportOptions, ImportOptions
from logitserve.tables.options import ReadOptions

_PIPELINE_HELP = (
    "a skops or joblib file. A joblib file is a pickle, and loading it runs its code, so import only your own. "
    "No other command unpickles"
)


def add_commands(commands: Commands) -> None:
    purpose = "Convert a scikit-learn pipeline or published coefficients, and store the model."
    add = add_command(commands, run_import, purpose, ImportOptions, CoefficientOptions, ReadOptions)
    add("name", metavar="NAME", help="the name to serve it under")
    add_source = commands.choices["import"].add_mutually_exclusive_group(required=True).add_argument
    add_source("--sklearn", metavar="FILE", help=_PIPELINE_HELP)
    add_source("--coefficients", metavar="FILE", help="a table with the columns term and estimate")
    add("--data", metavar="FILE", default=argparse.SUPPRESS, help="rows that the model takes; --sklearn requires it")
    add_publishing_arguments(add)

    add_model_arguments(
        add_command(commands, run_export, "Print a model as one SQL query, or as a table.", ExportOptions)
    )


def run_import(
    name: str,
    sklearn: str | None,
    coefficients: str | None,
    models: str | None,
    no_promote: bool,
    note: str | None,
    json: bool,
    **options: Any,
) -> int:
    options |= {"name": name, "models_directory": models, "notify": print_note}
    if coefficients is None:
        model = logitserve.import_sklearn(sklearn, **options)
    else:
        model = logitserve.import_coefficients(coefficients, **options)
    return publish_model(model, models, no_promote, note, json)


def run_export(name: str, version: str | None, models: str | None, **options: Any) -> None:
    model = logitserve.load_model(name, version, models)
    # The text is UTF-8 whatever the terminal's encoding: an escaped level would no longer match.
    sys.stdout.buffer.write(model.export(notify=print_note, **options).encode())
    if options.get("format") == "table":
        print_note(f'The log-odds are those of "{model.artifact.positive}".')
        if model.artifact.points:
            print_note(model.artifact.points.describe(model.artifact.adverse_class))
