"""`logitserve models` and `logitserve promote`."""

from logitserve.cli.arguments import Commands, add_command


def add_commands(commands: Commands) -> None:
    add = add_command(commands, run_models, "List the stored versions, with their metrics.")
    add("name", metavar="NAME", nargs="?")

    add = add_command(commands, run_promote, "Serve a stored version, whether newer or older.")
    add("name", metavar="NAME")
    add("version", metavar="VERSION")


def run_models(name: str | None, models: str | None) -> None:
    from logitserve.store.catalog import format_catalog
    from logitserve.store.versions import Store

    print(format_catalog(Store.from_directory(models), name))


def run_promote(name: str, version: str, models: str | None) -> None:
    from logitserve.store.publishing import promote_version
    from logitserve.store.versions import Store

    promote_version(Store.from_directory(models), name, version)
    print(f"{name} now serves {version}.")
