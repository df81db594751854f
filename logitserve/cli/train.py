"""`logitserve train` and `logitserve inspect`."""

import io
import sys
import threading
from typing import Any

import logitserve
from logitserve.cli.arguments import FILE_HELP, Commands, add_command
from logitserve.cli.output import print_note, print_output
from logitserve.cli.publishing import add_publishing_arguments, publish_model
from logitserve.tables.options import SourceOptions
from logitserve.training.options import TrainingConfig
from logitserve.training.schema.options import ColumnOptions

_CONFIG_HELP = "a TOML file of options and column settings, as inspect prints; a flag overrides it"


def add_commands(commands: Commands) -> None:
    purpose = "Train exam, tumor or a model of your own, and store it."
    add = add_command(commands, run_train, purpose, ColumnOptions, TrainingConfig, SourceOptions)
    add("name", metavar="NAME", help="exam, tumor, or a name of your own")
    add("--data", metavar="FILE", help=FILE_HELP)
    add("--config", metavar="FILE", help=_CONFIG_HELP)
    add_publishing_arguments(add)

    purpose = "Print how train would read a table, as a config to edit."
    add = add_command(commands, run_inspect, purpose, ColumnOptions, TrainingConfig, SourceOptions)
    add("--data", metavar="FILE", help=FILE_HELP)
    add("--config", metavar="FILE", help=_CONFIG_HELP)


def run_inspect(data: str | None, models: str | None, **options: Any) -> None:
    text = logitserve.inspect_table(data, notify=print_note, **options)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")  # TOML has no other encoding.
    sys.stdout.write(text)


def run_train(
    name: str, data: str | None, models: str | None, no_promote: bool, note: str | None, json: bool, **options: Any
) -> int:
    from tqdm import tqdm

    from logitserve.training.training_summary import describe_results

    tqdm.set_lock(threading.RLock())  # Its default lock is a multiprocessing one, which starts a resource tracker.
    print_summary = print_note if json else print_output
    model = logitserve.train(
        data, name=name, models_directory=models, notify=print_note, on_read=print_summary, **options
    )
    print_summary(describe_results(model.artifact))
    return publish_model(model, models, no_promote, note, json)
