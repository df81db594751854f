"""What training asks where the data cannot decide."""

from logitserve.exceptions import InputError, Problem
from logitserve.messages import Message, MessageLike, Option, join_messages


def make_column_error(label: str, message: MessageLike, problem_type: str = "ambiguous_column") -> InputError:
    return InputError(Problem(Message(message), problem_type, (label,)))


def make_question(label: str, finding: str, problem_type: str = "ambiguous_column", **answers: str) -> InputError:
    """`answers` has each option that takes the column `label`, with the case in which it is right."""
    choices = join_messages(", or ", [t"{Option(name, label)} if {case}" for name, case in answers.items()])
    return make_column_error(label, t"{label} {finding}. Pass {choices}.", problem_type)
