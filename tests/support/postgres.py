"""A real PostgreSQL server on loopback, with its data in a temporary directory."""

import itertools
import os
import shutil
import subprocess
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import psutil
import psycopg
import pytest

from tests.support.servers import find_free_port, spawn_process, wait_until

USER = "logitserve"
PASSWORD = "s3cret-database-password"

# PostgreSQL does not run as root. Debian's package creates this account.
_ACCOUNT = "postgres" if os.geteuid() == 0 else None


class Postgres:
    def __init__(self, program_directory, directory):
        self.port = find_free_port()
        self._program_directory = program_directory
        self._directory = directory
        self._database_numbers = itertools.count()

    def get_url(self, database="postgres"):
        """For psycopg, SQLAlchemy and `--prediction-log` alike."""
        return f"postgresql://{USER}:{PASSWORD}@127.0.0.1:{self.port}/{database}"

    def create_database(self):
        """The URL of a new, empty database."""
        name = f"test_{next(self._database_numbers)}"
        with psycopg.connect(self.get_url(), autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return self.get_url(name)

    def initialize(self):
        (self._directory / "password").write_text(PASSWORD)
        options = ["--username", USER, "--pwfile=password", "--auth=scram-sha-256", "--encoding=UTF8", "--no-locale"]
        self._run_program("initdb", "--no-sync", *options)

    def start(self):
        # fsync guards only against a crash of the machine.
        settings = f"-p {self.port} -c listen_addresses=127.0.0.1 -c unix_socket_directories= -c fsync=off"
        self._run_program("pg_ctl", "start", "--wait", "--log=log", "--options", settings)

    def stop(self, mode="immediate"):
        """`immediate` acts as a crash, and the next start recovers. `fast` is a clean shutdown."""
        if (self._directory / "data/postmaster.pid").exists():
            self._run_program("pg_ctl", "stop", "--wait", "--mode", mode)

    @contextmanager
    def freeze(self):
        """Stop the server's processes, whose sockets stay open."""
        postmaster = psutil.Process(int((self._directory / "data/postmaster.pid").read_text().split()[0]))
        postmaster.suspend()
        processes = [*postmaster.children(), postmaster]
        try:
            for process in processes:
                with suppress(psutil.NoSuchProcess):
                    process.suspend()
            yield
        finally:
            for process in processes:
                with suppress(psutil.NoSuchProcess):
                    process.resume()

    @contextmanager
    def run_pgbouncer(self, name):
        """Yield a URL of database `name`, whose consecutive transactions get different sessions."""
        if not (program := shutil.which("pgbouncer", path=os.environ["PATH"] + ":/usr/sbin")):
            pytest.skip("PgBouncer is not installed")
        port = find_free_port()
        (self._directory / "users").write_text(f'"{USER}" "{PASSWORD}"\n')
        (self._directory / "pgbouncer.ini").write_text(
            f"[databases]\n* = host=127.0.0.1 port={self.port}\n[pgbouncer]\nlisten_addr = 127.0.0.1\n"
            f"listen_port = {port}\nunix_socket_dir =\nauth_type = scram-sha-256\nauth_file = users\n"
            "pool_mode = transaction\nserver_round_robin = 1\n"
        )
        url = self.get_url(name).replace(f":{self.port}/", f":{port}/")
        with spawn_process([program, "--quiet", "pgbouncer.ini"], cwd=self._directory, user=_ACCOUNT):
            wait_until(lambda: psycopg.pq.PGconn.ping(url.encode()) == psycopg.pq.Ping.OK)
            with psycopg.connect(url) as first, psycopg.connect(url) as second:  # so that the pool has two sessions
                first.execute("SELECT 1")
                second.execute("SELECT 1")
            yield url

    def _run_program(self, name, *arguments):
        command = [self._program_directory / name, "--pgdata=data", *arguments]
        result = subprocess.run(command, cwd=self._directory, user=_ACCOUNT, capture_output=True, text=True)
        assert result.returncode == 0, result.stdout + result.stderr


@contextmanager
def run_postgres():
    """Yields a started `Postgres`. The test is skipped where PostgreSQL is not installed."""
    debian_directories = sorted(map(str, Path("/usr/lib/postgresql").glob("*/bin")), reverse=True)
    program = shutil.which("pg_ctl", path=os.pathsep.join([*debian_directories, os.environ["PATH"]]))
    if not program:
        pytest.skip("PostgreSQL is not installed")
    with TemporaryDirectory(prefix="postgres-") as directory:
        if _ACCOUNT:
            shutil.chown(directory, _ACCOUNT)
        server = Postgres(Path(program).parent, Path(directory))
        server.initialize()
        try:
            server.start()
            yield server
        finally:
            server.stop()
