"""`logitserve train`."""

from typing import Any

import logitserve
from logitserve.cli.arguments import FILE_HELP, Commands, add_command
from logitserve.cli.output import print_note, print_output, publish_model
from logitserve.tables.options import SourceOptions
from logitserve.training.options import TrainingConfig
from logitserve.training.schema.options import ColumnOptions


def add_commands(commands: Commands) -> None:
    purpose = "Train exam, tumor or a model of your own, and store it."
    add = add_command(commands, run_train, purpose, ColumnOptions, TrainingConfig, SourceOptions)
    add("name", metavar="NAME", help="exam, tumor, or a name of your own")
    add("--data", metavar="FILE", help=FILE_HELP)
    add("--no-promote", action="store_true", help="store the new version without serving it")


def run_train(name: str, data: str | None, models: str | None, no_promote: bool, **options: Any) -> None:
    from logitserve.training.training_summary import describe_results

    model = logitserve.train(
        data, name=name, models_directory=models, notify=print_note, on_read=print_output, **options
    )
    print_output(describe_results(model.artifact))
    publish_model(model, models, promote=not no_promote)
