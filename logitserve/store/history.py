"""The promotions of a model: `<directory>/<name>/history.jsonl`, oldest first."""

from contextlib import suppress
from datetime import datetime

from pydantic import Field, ValidationError

from logitserve.model.features import FrozenModel
from logitserve.store.versions import Store

HISTORY_FILE = "history.jsonl"


class Promotion(FrozenModel):
    time: datetime
    version: str
    previous: str | None = Field(description="The version that was served until then.")
    note: str | None


def read_history(store: Store, name: str) -> list[Promotion]:
    """A corrupt line is skipped, and stays in the file."""
    path, promotions = store.directories[0] / name / HISTORY_FILE, []
    for line in path.read_bytes().splitlines() if path.exists() else []:
        with suppress(ValidationError):
            promotions.append(Promotion.model_validate_json(line))
    return promotions
