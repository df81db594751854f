"""`logitserve score`."""

import os
from typing import Any

import logitserve
from logitserve.cli.arguments import FILE_HELP, Commands, add_command, add_model_arguments
from logitserve.cli.output import print_note
from logitserve.messages import format_flags
from logitserve.options import PredictOptions
from logitserve.tables.options import SourceOptions, WriteOptions


def add_commands(commands: Commands) -> None:
    purpose = "Add a model's predictions to every row of a file."
    add = add_command(commands, run_score, purpose, PredictOptions, SourceOptions, WriteOptions)
    add_model_arguments(add)
    add("file", metavar="FILE", help=FILE_HELP)
    add("-o", "--output", metavar="OUT", help="a .csv, .xlsx or .parquet file (default: standard output)")


def run_score(name: str, file: str, version: str | None, models: str | None, output: str | None, **options: Any) -> int:
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # Scoring runs whole batches in threads of its own.
    model = logitserve.load_model(name, version, models)
    summary = model.score(file, output, notify=print_note, format_options=format_flags, **options)
    if summary.failed_count:
        print_note(
            f"{summary.failed_count:,} of {summary.row_count:,} rows could not be scored: "
            f"see their {summary.error_column} column."
        )
    return 1 if summary.failed_count else 0
