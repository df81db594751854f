"""`POST /models/{name}/layout`: how the batch route would read a file. Nothing is predicted."""

from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING

from fastapi import APIRouter, Request, Response
from pydantic import Field

from logitserve.app.codecs.errors import serialize_context
from logitserve.app.codecs.query import format_query, parse_query
from logitserve.app.codecs.responses import SerializedJSONResponse
from logitserve.app.codecs.uploads import run_on_file
from logitserve.app.service import get_service
from logitserve.exceptions import InputError
from logitserve.messages import Message
from logitserve.model.artifact import ModelArtifact
from logitserve.model.names import truncate_text
from logitserve.monitoring.outcomes import OutcomeColumns, find_outcome_columns, list_outcome_names
from logitserve.protocol import FileColumn, FileLayout, Note
from logitserve.tables.limits import Limits
from logitserve.tables.options import ReadOptions

if TYPE_CHECKING:
    from logitserve.tables.table import Table

_EXAMPLE_COUNT, _MAX_EXAMPLE_LENGTH = 3, 20
_UNMATCHED_TYPES = ("missing_columns", "duplicate_columns", "no_header")

router = APIRouter(include_in_schema=False)  # OpenAPI describes it with a served model as the example.


class LayoutOptions(ReadOptions):
    version: str | None = Field(default=None, description="A stored version, instead of the served one.")
    outcomes: bool = Field(default=False, description="Match the columns of a file of outcomes, not the fields.")


@router.post("/models/{name}/layout")
async def describe_layout(request: Request) -> Response:
    service, options = get_service(request), parse_query(request.scope["query_string"], LayoutOptions)
    loaded = await service.find_model(request.scope, request.path_params["name"], options.version)
    body = await service.body_reader.read(request)
    layout = await run_on_file(request, loaded, options, body, partial(_read_layout, loaded.model, body))
    return SerializedJSONResponse(layout.model_dump_json().encode())


def _read_layout(model: ModelArtifact, body: bytes, options: LayoutOptions, limits: Limits) -> FileLayout:
    # Imported here, so that a service that only sees JSON never loads polars.
    from logitserve.scoring.layout import list_expected_names
    from logitserve.tables.cells import format_text
    from logitserve.tables.sources import open_table

    names = list_outcome_names(model) if options.outcomes else list_expected_names(model.features)
    with open_table(body, options, names, limits=limits) as table:
        headers: list[str | None] = [name.strip() for name in table.header or []]
        headers = headers or [None] * table.column_count
        examples = (format_text(column.head(_EXAMPLE_COUNT)).to_list() for column in table.head.frame)
        columns = [
            FileColumn(header=header, examples=[truncate_text(cell, _MAX_EXAMPLE_LENGTH) for cell in cells])
            for header, cells in zip(headers, examples, strict=True)
        ]
        notes = list(map(Message, table.notes))  # Matching adds one that `matches` states already.
        matches, suggested_headers = (_match_outcome_columns if options.outcomes else _match_columns)(table, model)
    return FileLayout(
        columns=columns,
        matches=matches,
        suggestions={name: headers.index(each) for name, each in suggested_headers.items() if headers.count(each) == 1},
        sheet=table.sheet,
        sheets=table.sheets,
        notes=[Note(msg=note.render(format_query), **serialize_context(note)) for note in notes],
    )


def _match_columns(table: Table, model: ModelArtifact) -> tuple[dict[str, int], dict[str, str]]:
    """The column of each field that has exactly one, and the header that is suggested for others."""
    from logitserve.scoring.layout import match_columns

    try:
        indices = match_columns(table, model.features, model.target, model.spellings).columns
    except InputError as error:
        if (problem := error.problems[0]).type not in _UNMATCHED_TYPES:
            raise
        indices = [_find_column(table, feature.aliases) for feature in model.features]
        suggested_headers = problem.context.get("suggested", {})
    else:
        suggested_headers = {}
    pairs = zip(model.features, indices, strict=True)
    return {feature.name: index for feature, index in pairs if index is not None}, suggested_headers


def _match_outcome_columns(table: Table, model: ModelArtifact) -> tuple[dict[str, int], dict[str, str]]:
    """As `_match_columns`. It suggests no header."""
    try:
        indices = find_outcome_columns(table, model.target, model.id_columns)._asdict()
    except InputError:
        indices = {name: _find_column(table, [name]) for name in OutcomeColumns._fields}
    return {name: index for name, index in indices.items() if index is not None}, {}


def _find_column(table: Table, aliases: list[str]) -> int | None:
    """None if there is none, or several."""
    with suppress(InputError):
        return next((index for index in map(table.find_column, aliases) if index is not None), None)
    return None
