"""What `logitserve models` prints."""

from logitserve.exceptions import CorruptModelError, NotFoundError
from logitserve.model.artifact import ModelArtifact
from logitserve.model.names import format_list, format_table
from logitserve.store.versions import Store

_METRIC_COLUMNS = {"accuracy": "accuracy", "auc": "AUC", "log_loss": "log-loss"}


def format_catalog(store: Store, name: str | None) -> str:
    names = store.list_names()
    if name is not None and name not in names:
        raise NotFoundError(f"There is no model {name!r}. Models: {format_list(names) or 'none'}.")
    if not names:
        raise NotFoundError(f"{store.directories[0]} holds no model. Train one with: logitserve train")
    return "\n\n".join(_format_versions(store, each) for each in ([name] if name else names))


def _format_versions(store: Store, name: str) -> str:
    """Newest first, and then those that cannot be loaded."""
    try:
        current, title = store.get_current_version(name), name
    except CorruptModelError as error:
        current, title = None, f"{name}: {error}"
    cells = {stored.version: _format_cells(stored.model) for stored in store.load_versions(name)}
    for directory in sorted(store.list_version_directories(name)):
        cells.setdefault(directory.name, ["corrupt", "", *[""] * len(_METRIC_COLUMNS)])
    header = ["version", "trained (UTC)", "rows", *_METRIC_COLUMNS.values(), ""]
    rows = [[version, *row, "served" if version == current else ""] for version, row in cells.items()]
    return f"{title}\n{format_table([header, *rows])}"


def _format_cells(model: ModelArtifact) -> list[str]:
    metrics = model.metrics or {}
    return [
        f"{model.trained_at:%Y-%m-%d %H:%M:%S}",
        f"{model.training.rows:,}" if model.training else "imported",
        *(f"{metrics[name].value:.3f}" if name in metrics else "" for name in _METRIC_COLUMNS),
    ]
