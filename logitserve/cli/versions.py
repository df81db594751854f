"""`logitserve models` and `logitserve promote`."""

from logitserve.cli.arguments import Commands, add_command
from logitserve.cli.output import format_json
from logitserve.cli.publishing import NOTE_HELP


def add_commands(commands: Commands) -> None:
    add = add_command(commands, run_models, "List the stored versions, with their metrics.")
    add("name", metavar="NAME", nargs="?", help="one model, with its history of promotions")
    add("--json", action="store_true", help="print JSON")

    add = add_command(commands, run_promote, "Serve a stored version, whether newer or older.")
    add("name", metavar="NAME")
    add("version", metavar="VERSION")
    add("--note", metavar="TEXT", help=NOTE_HELP)


def run_models(name: str | None, models: str | None, json: bool) -> None:
    from logitserve.store.catalog import format_history, format_versions, read_catalog
    from logitserve.store.versions import Store

    catalog = read_catalog(Store.from_directory(models), name)
    sections = [format_versions(entry) for entry in catalog.models]
    if name is not None and (history := catalog.models[0].history):
        sections.append(format_history(history))
    print(format_json(catalog) if json else "\n\n".join(sections))


def run_promote(name: str, version: str, models: str | None, note: str | None) -> None:
    from logitserve.store.publishing import promote_version
    from logitserve.store.versions import Store

    promote_version(Store.from_directory(models), name, version, note)
    print(f"{name} now serves {version}.")
