"""`logitserve train`."""

from typing import Any

import logitserve
from logitserve.cli.arguments import FILE_HELP, Commands, add_command
from logitserve.cli.output import print_note, print_output
from logitserve.cli.publishing import add_publishing_arguments, publish_model
from logitserve.tables.options import SourceOptions
from logitserve.training.options import TrainingConfig
from logitserve.training.schema.options import ColumnOptions


def add_commands(commands: Commands) -> None:
    purpose = "Train exam, tumor or a model of your own, and store it."
    add = add_command(commands, run_train, purpose, ColumnOptions, TrainingConfig, SourceOptions)
    add("name", metavar="NAME", help="exam, tumor, or a name of your own")
    add("--data", metavar="FILE", help=FILE_HELP)
    add_publishing_arguments(add)


def run_train(
    name: str, data: str | None, models: str | None, no_promote: bool, note: str | None, json: bool, **options: Any
) -> int:
    from logitserve.training.training_summary import describe_results

    print_summary = print_note if json else print_output
    model = logitserve.train(
        data, name=name, models_directory=models, notify=print_note, on_read=print_summary, **options
    )
    print_summary(describe_results(model.artifact))
    return publish_model(model, models, no_promote, note, json)
