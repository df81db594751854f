"""What `logitserve models` prints."""

from datetime import datetime

from pydantic import Field

from logitserve.exceptions import CorruptModelError, NotFoundError
from logitserve.model.artifact import Estimate, Provenance
from logitserve.model.features import FrozenModel
from logitserve.model.names import format_list, format_table
from logitserve.store.history import Promotion, read_history
from logitserve.store.versions import Store, StoredModel

_METRIC_COLUMNS = {"accuracy": "accuracy", "auc": "AUC", "log_loss": "log-loss"}


class VersionEntry(FrozenModel):
    version: str
    trained_at: datetime
    rows: int | None = Field(description="Those that the metrics come from. Null for an imported model.")
    metrics: dict[str, Estimate]
    provenance: Provenance


class ModelEntry(FrozenModel):
    name: str
    served: str | None
    error: str | None = Field(description="Why the served version cannot be determined.")
    versions: list[VersionEntry] = Field(description="Newest first.")
    corrupt_versions: list[str]
    history: list[Promotion] = Field(description="Oldest first.")


class Catalog(FrozenModel):
    models: list[ModelEntry]


def read_catalog(store: Store, name: str | None) -> Catalog:
    """The model `name`, or every model."""
    names = store.list_names()
    if name is not None and name not in names:
        raise NotFoundError(f"There is no model {name!r}. Models: {format_list(names) or 'none'}.")
    if not names:
        raise NotFoundError(f"{store.directories[0]} holds no model. Train one with: logitserve train")
    return Catalog(models=[_read_model_entry(store, each) for each in ([name] if name else names)])


def format_versions(entry: ModelEntry) -> str:
    cells = {each.version: _format_cells(each) for each in entry.versions}
    cells |= {version: ["corrupt", "", *[""] * len(_METRIC_COLUMNS)] for version in entry.corrupt_versions}
    header = ["version", "trained (UTC)", "rows", *_METRIC_COLUMNS.values(), ""]
    rows = [[version, *row, "served" if version == entry.served else ""] for version, row in cells.items()]
    title = entry.name if entry.error is None else f"{entry.name}: {entry.error}"
    return f"{title}\n{format_table([header, *rows])}"


def format_history(history: list[Promotion]) -> str:
    rows = [
        [f"{each.time:%Y-%m-%d %H:%M:%S}", each.version, each.previous or "", " ".join((each.note or "").split())]
        for each in reversed(history)
    ]
    return format_table([["promoted (UTC)", "version", "previous", "note"], *rows])


def _read_model_entry(store: Store, name: str) -> ModelEntry:
    try:
        served, error_text = store.get_current_version(name), None
    except CorruptModelError as error:
        served, error_text = None, str(error)
    versions = [_describe_version(stored) for stored in store.load_versions(name)]
    all_versions = {directory.name for directory in store.list_version_directories(name)}
    return ModelEntry(
        name=name,
        served=served,
        error=error_text,
        versions=versions,
        corrupt_versions=sorted(all_versions - {each.version for each in versions}),
        history=read_history(store, name),
    )


def _describe_version(stored: StoredModel) -> VersionEntry:
    model = stored.model
    summary = model.recalibration or model.training
    return VersionEntry(
        version=stored.version,
        trained_at=model.trained_at,
        rows=summary.rows if summary else None,
        metrics=model.metrics,
        provenance=model.provenance,
    )


def _format_cells(entry: VersionEntry) -> list[str]:
    return [
        f"{entry.trained_at:%Y-%m-%d %H:%M:%S}",
        "imported" if entry.rows is None else f"{entry.rows:,}",
        *(f"{entry.metrics[name].value:.3f}" if name in entry.metrics else "" for name in _METRIC_COLUMNS),
    ]
