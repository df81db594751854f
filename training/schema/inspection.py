"""What `inspect` prints: the inferred config, with the evidence and the questions as comments."""

import json
import os
import re
import textwrap
from collections import defaultdict
from typing import Any

import tomli_w

from logitserve.exceptions import InputError
from logitserve.messages import Message, MessageLike, Notifier, Option, OptionGroup
from logitserve.model.names import format_list
from logitserve.tables.sources import open_table
from logitserve.training.schema.config import Config
from logitserve.training.schema.dataset_summary import describe_feature
from logitserve.training.schema.options import ColumnConfig
from logitserve.training.schema.roles import SHORTHANDS, parse_shorthand
from logitserve.training.schema.type_inference import Schema, infer_schema


def describe_table(config: Config, notify: Notifier) -> str:
    if config.data is None or not config.options.target:
        raise InputError(t"To inspect a table, pass {Option('data')} and {Option('target')}.")
    with open_table(config.data, config.reading, [config.options.target], multipass=True) as table:
        schema = infer_schema(table, config, None)
        for note in table.notes:
            notify(note)
    path = os.fspath(config.data) if isinstance(config.data, str | os.PathLike) else "-"
    data = None if path == "-" or "://" in path else path  # A URL may hold a password.
    questions = [problem.message for problem in schema.problems if not problem.location]
    header = "".join(map(_format_comment, questions))
    options = config.format_toml(data=data, query=config.reading.query, positive=schema.positive)
    return "\n".join([header + options, *(_format_table(schema, index) for index in range(len(schema.columns)))])


def _format_table(schema: Schema, index: int) -> str:
    name, column = schema.rows.names[index], schema.columns[index]
    questions = [Message("Question: ", each.message) for each in schema.problems if name in each.location]
    evidence: list[MessageLike] = [f"{'About ' if column.scale > 1 else ''}{column.distinct_count:,} distinct values"]
    if index == schema.rows.roles.target:
        evidence = [f"The target, {name}: {format_list(schema.rows.spelling)}"]
    elif index in schema.rows.features and not questions:
        evidence = [f"{evidence[0]}; {describe_feature(schema.rows.features[index])}"]
    comments = "".join(map(_format_comment, [*evidence, *([] if questions else schema.notes[index]), *questions]))
    if not name or schema.rows.names.count(name) > 1:  # No key would identify the column.
        return comments
    keys = schema.resolve_column(index).model_dump(exclude_defaults=True)
    active = schema.rows.roles.columns[index].model_dump(exclude_defaults=True) if questions else keys
    inferred = tomli_w.dumps({key: value for key, value in keys.items() if key not in active})
    # Under a question the header stays, so that a key that the user adds below it belongs to this column.
    table = tomli_w.dumps({"column": {name: active}}) if keys or questions else ""
    return comments + table + textwrap.indent(inferred, "# ")


def _format_comment(message: MessageLike) -> str:
    """A line break or a control character from the table cannot end the comment."""
    text = Message(message).render(_format_as_keys).replace("Pass `", "Set `").replace("pass `", "set `")
    text = "".join(character if character.isprintable() else " " for character in text)
    # A key stays on one line. Where the options name several columns, it would repeat.
    text = re.sub(r"(`[^`]*`)( or \1)*", lambda key: key[1].replace(" ", "\0"), text)
    lines = textwrap.wrap(text, 118, break_long_words=False, break_on_hyphens=False)
    return "".join(f"# {line}\n" for line in lines).replace("\0", " ")


def _format_as_keys(options: OptionGroup) -> str:
    """The keys of the config that have the effect of `options`."""
    keys: dict[str, Any] = defaultdict(list)
    for option in options:
        if option.name in ("missing", "map"):
            keys[option.name].append(option.value)
        elif option.name in SHORTHANDS:
            keys |= parse_shorthand(option.name, str(option.value))[1]
        else:
            keys[option.name] = option.value
    return " and ".join(_format_key(key, value) for key, value in keys.items())


def _format_key(key: str, value: object) -> str:
    """On one line, where the library would give each item of a list its own."""
    text = f"`{key}`" if value is None else f"`{key} = {json.dumps(value, ensure_ascii=False)}`"
    return text if key in ColumnConfig.model_fields else f"{text} at the top of this file"
