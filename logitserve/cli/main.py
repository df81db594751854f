"""The entry point, which maps an error to an exit status."""

import argparse
import csv
import gc
import io
import os
import signal
import sys
from collections.abc import Sequence
from importlib import import_module

import logitserve
from logitserve.cli.output import print_note
from logitserve.messages import Message

_COMMAND_MODULES = ("serve", "train", "score", "evaluate", "monitor", "interop", "versions")


def run_process() -> int:
    """The entry point of the process, which alone changes process-wide state."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # A column name may be outside the terminal's encoding.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))  # so that partial files are removed
    # Imports create many objects and no garbage. Collecting then, and at exit, is a quarter of a short command's time.
    gc.set_threshold(300_000)  # for the first collection, which then follows the imports
    gc.callbacks.append(_lower_gc_threshold)
    csv.field_size_limit(1 << 24)
    status = main()
    gc.freeze()
    return status


def _lower_gc_threshold(*_: object) -> None:
    """It runs once, because a signal's exception is ignored if it is raised inside a callback of the collector."""
    gc.callbacks.remove(_lower_gc_threshold)
    gc.set_threshold(50_000)


def main(arguments: Sequence[str] | None = None) -> int:
    arguments = sys.argv[1:] if arguments is None else arguments
    options = vars(_build_parser(arguments[0] if arguments else None).parse_args(arguments))
    try:
        status: int = options.pop("command")(**options) or 0
        sys.stdout.flush()
    except BrokenPipeError:  # as with `| head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 0
    except KeyboardInterrupt:
        return 130
    except logitserve.LogitserveError as error:
        print_note(Message("logitserve: ", error.message))
        return 2
    except OSError as error:
        print_note(f"logitserve: {error}")
        return 2
    return status


class _VersionAction(argparse.Action):
    """Reading the installed version takes 25 ms, which argparse's own action would add to every command."""

    def __call__(self, parser: argparse.ArgumentParser, *arguments: object, **keywords: object) -> None:
        from importlib.metadata import version

        print(f"logitserve {version('logitserve')}")
        parser.exit()


def _build_parser(command_name: str | None = None) -> argparse.ArgumentParser:
    """Declare commands until `command_name` is among them, since importing the options of all takes 60 ms."""
    parser = argparse.ArgumentParser(prog="logitserve", description=logitserve.__doc__, suggest_on_error=True)
    parser.add_argument(
        "--version", action=_VersionAction, nargs=0, default=argparse.SUPPRESS, help="print the version"
    )
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for module_name in sorted(_COMMAND_MODULES, key=lambda name: name != command_name):
        import_module(f"logitserve.cli.{module_name}").add_commands(commands)
        if command_name in commands.choices:
            break
    return parser
