"""`logitserve serve`."""

from typing import Any

from logitserve.cli.arguments import Commands, add_command


def add_commands(commands: Commands) -> None:
    add = add_command(commands, run_serve, "Serve every model over HTTP. Each setting is also a LOGITSERVE_* variable.")
    add("--host", help="the address to listen on (default: 127.0.0.1)")
    add("--port", help="default: 8000")
    add("--workers", help="the number of processes (default: 1)")
    add("--root-path", metavar="PREFIX", help="the path prefix that a reverse proxy strips")
    add("--prediction-log", metavar="PATH_OR_URL", help="log every prediction to this SQLite file or PostgreSQL URL")


def run_serve(**settings: Any) -> None:
    from logitserve.app.server.runner import run_server

    run_server({name: value for name, value in settings.items() if value is not None})
