"""Named databases that live in one folder, on either engine."""

import shutil
import sqlite3

import psycopg

from tests.support.postgres import Cluster, unprivileged


class Postgres(Cluster):
    """Durable, as installed, but with memory and checkpoints sized for a million jobs."""

    def __init__(self, folder):
        super().__init__(
            shared_buffers="2GB", work_mem="64MB", max_wal_size="8GB", random_page_cost=1.1
        )
        self.folder = folder / "postgres"

    def __enter__(self):
        if not self.folder.exists():
            self.folder.mkdir()
            if account := unprivileged():
                shutil.chown(self.folder, **account)
            self._run("initdb", "-U", "postgres", "-A", "trust", "-E", "UTF8", "--no-locale")
        lines = (f"{name} = '{value}'\n" for name, value in self.settings.items())
        (self.folder / "data" / "postgresql.auto.conf").write_text("".join(lines))
        self.start()
        return self

    def __exit__(self, *exception):
        self._run("pg_ctl", "stop", "-w", "-t", "600", "-m", "fast")

    def version(self):
        with psycopg.connect(self.url()) as connection:
            return {"PostgreSQL": connection.info.parameter_status("server_version").split()[0]}

    def django_name(self, name):
        return name

    def exists(self, name):
        return bool(self._execute(f"SELECT FROM pg_database WHERE datname = '{name}'"))

    def create(self, name, template="template0"):
        self._execute(f"CREATE DATABASE {name} TEMPLATE {template} STRATEGY FILE_COPY")

    def rename(self, name, to):
        self._execute(f"ALTER DATABASE {name} RENAME TO {to}")

    def drop(self, name):
        self._execute(f"DROP DATABASE IF EXISTS {name} WITH (FORCE)")

    def settle(self, name):
        """Do now what autovacuum would have done over the workload's month."""
        self._execute("VACUUM ANALYZE", name)
        self._execute("CHECKPOINT")

    def _execute(self, statement, name="postgres"):
        with psycopg.connect(self.url(name), autocommit=True) as connection:
            return connection.execute(statement).rowcount


class SQLite:
    def __init__(self, folder):
        self.folder = folder

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        pass

    def version(self):
        return {"SQLite": sqlite3.sqlite_version}

    def django_name(self, name):
        return str(self._path(name))

    def url(self, name):
        return f"sqlite:///{self._path(name)}"

    def exists(self, name):
        return self._path(name).exists()

    def create(self, name, template=None):
        if template:
            shutil.copy(self._path(template), self._path(name))

    def rename(self, name, to):
        self._path(name).rename(self._path(to))

    def drop(self, name):
        for path in self.folder.glob(f"{name}.sqlite3*"):
            path.unlink()

    def settle(self, name):
        connection = sqlite3.connect(self._path(name))
        connection.execute("PRAGMA wal_checkpoint(TRUNCATE)")
        connection.close()

    def _path(self, name):
        return self.folder / f"{name}.sqlite3"
