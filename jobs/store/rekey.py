"""Encrypting every sensitive value under the newest key."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from cryptography.fernet import Fernet, InvalidToken
from django.apps import apps
from django.db.models import IntegerField, QuerySet, Value

from jobs import db
from jobs.codec.crypto import FERNET, seal, unseal
from jobs.conf import config
from jobs.errors import UndecryptableData
from jobs.models import Job, KeySecret, Schedule, StoredBatch, StoredSearch
from jobs.models.base import Model
from jobs.store import secret

# Each value may be a megabyte.
BATCH = 100


@dataclass(frozen=True, slots=True)
class RekeyedBatch:
    seen: int
    rewritten: int
    unreadable: list[int | None]
    """The job of each value that no key opens, if it has one."""


@dataclass(frozen=True, slots=True)
class _Column:
    model: type[Model]
    field: str
    name: str

    def rows(self) -> QuerySet[Any, tuple[int, int | None, str]]:
        # A schedule's payload is that of its last job.
        others: dict[type[Model], str | Value] = {
            Job: "id",
            Schedule: "last_job_id",
            **dict.fromkeys((KeySecret, StoredBatch, StoredSearch), Value(None, IntegerField())),
        }
        job = others.get(self.model, "job_id")
        stored = self.model.objects.filter(**{f"{self.field}__isnull": False})
        return stored.order_by("id").values_list("id", job, self.field)

    def replace_values(self, changes: list[tuple[str, int, str]]) -> int:
        """Only where the old value still stands: a worker may have written a newer one."""
        table, name = self.model._meta.db_table, self.name
        statement = f"UPDATE {table} SET {name} = %s WHERE id = %s AND {name} = %s"
        with db.writing_batch(), db.connection().cursor() as cursor:
            cursor.executemany(statement, changes)
            return int(cursor.rowcount)


def count_values() -> int:
    return sum(column.rows().count() for column in _columns())


def rekey(*, dry_run: bool = False) -> Iterator[RekeyedBatch]:
    """Each step commits one batch. Values that are done are passed over, so a rerun resumes."""
    newest = Fernet(config().encryption_keys[0])
    for column in _columns():
        last = 0
        while rows := list(column.rows().filter(id__gt=last)[:BATCH]):
            changes, unreadable = [], []
            for id, job_id, stored in rows:
                try:
                    if not _is_encrypted_with(newest, stored):
                        changes.append((seal(unseal(stored)), id, stored))
                except UndecryptableData:
                    unreadable.append(job_id)
            rewritten = column.replace_values(changes) if changes and not dry_run else len(changes)
            last = rows[-1][0]
            yield RekeyedBatch(len(rows), rewritten, unreadable)
    if not dry_run:
        with suppress(UndecryptableData):  # The secret has been counted among the unreadable.
            yield from (RekeyedBatch(0, 0, []) for _ in secret.switch())


def _columns() -> list[_Column]:
    """A private field of any of the app's models holds a sealed value."""
    return [
        _Column(model, field.name, str(field.column))
        for model in apps.get_app_config(Job._meta.app_label).get_models()
        if issubclass(model, Model)
        for field in model._meta.concrete_fields
        if field.name.startswith("_")
    ]


def _is_encrypted_with(key: Fernet, stored: str) -> bool:
    try:
        # This checks the signature without decrypting.
        key.extract_timestamp(stored.removeprefix(FERNET).encode())
    except InvalidToken:
        return False
    return stored.startswith(FERNET)
