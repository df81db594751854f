"""What the commands that make a version share: storing it, and reporting whether it is served."""

import shlex
from collections.abc import Callable
from json import dumps

import logitserve
from logitserve.cli.output import print_note, print_output
from logitserve.messages import format_flags

NOTE_HELP = "why; it is kept in the model's history of promotions"


def add_publishing_arguments(add: Callable[..., object]) -> None:
    add("--no-promote", action="store_true", help="store the new version without serving it")
    add("--note", metavar="TEXT", help=NOTE_HELP)
    add("--json", action="store_true", help="print JSON, and the summary on standard error")


def publish_model(model: logitserve.Model, models: str | None, no_promote: bool, note: str | None, json: bool) -> int:
    """Return the exit status, which is 1 if the version is held back."""
    publication = model.publish(models, promote=not no_promote, note=note)
    card = publication.stored.directory / "report.html"
    report = {
        "name": model.name,
        "version": model.version,
        "promoted": publication.promoted,
        "held_back": [blocker.render(format_flags) for blocker in publication.blockers],
        "card": str(card),
        "metrics": model.metrics,
        "provenance": model.provenance,
    }
    print_output(dumps(report, indent=2) if json else f"\nStored {model.name} {model.version}. Its card is {card}")
    if publication.blockers:
        print_note(publication.describe_blockers())
    if not publication.promoted:
        command = ["logitserve", "promote", model.name, model.version]
        command += [*(["--models", models] if models else []), *([f"--note={note}"] if note else [])]
        print_note(f"To serve it: {shlex.join(command)}")
    return 1 if publication.blockers else 0
