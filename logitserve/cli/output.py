"""What the commands print."""

import shlex
import sys

from pydantic import BaseModel

import logitserve
from logitserve.messages import Message, MessageLike, format_flags


def publish_model(model: logitserve.Model, models: str | None, *, promote: bool) -> None:
    publication = model.publish(models, promote=promote)
    print_output(f"\nStored {model.name} {model.version}. Its card is {publication.directory / 'report.html'}")
    if publication.blockers:
        print_note(publication.describe_blockers())
    if not publication.promoted:
        command = ["logitserve", "promote", model.name, model.version, *(["--models", models] if models else [])]
        print_note(f"To serve it: {shlex.join(command)}")


def format_json(result: BaseModel) -> str:
    return result.model_dump_json(indent=2, ensure_ascii=True, context={"format_options": format_flags})


def print_output(message: MessageLike) -> None:
    print(Message(message).render(format_flags), flush=True)


def print_note(message: MessageLike) -> None:
    print(Message(message).render(format_flags), file=sys.stderr)
