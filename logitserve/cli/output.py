"""What the commands print."""

import sys

from pydantic import BaseModel

from logitserve.messages import Message, MessageLike, format_flags


def format_json(result: BaseModel) -> str:
    return result.model_dump_json(indent=2, ensure_ascii=True, context={"format_options": format_flags})


def print_output(message: MessageLike) -> None:
    print(Message(message).render(format_flags), flush=True)


def print_note(message: MessageLike) -> None:
    print(Message(message).render(format_flags), file=sys.stderr)
