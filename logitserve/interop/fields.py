"""Field names for the columns of an imported model."""

from collections.abc import Sequence

from logitserve.exceptions import InputError
from logitserve.model.names import normalize_name, to_snake_case


def make_field_names(columns: Sequence[str]) -> list[str]:
    """A request's `id` member identifies its row, so no field may have that name."""
    seen = {"id": "id", "": ""}
    for column in columns:
        if (key := normalize_name(column)) in seen:
            cause = f"it matches {seen[key]!r}" if key not in ("id", "") else "the name is reserved or has no letter"
            raise InputError(f"{column!r} cannot name a field, because {cause}. Rename it.")
        seen[key] = column
    return list(map(to_snake_case, columns))
