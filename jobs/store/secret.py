"""Unique keys and limit keys are stored as an HMAC, so that a dump confirms no guess of one.

A job's digest of its key is hexadecimal. The stored form starts with another letter, so protecting
a key twice changes nothing. The secret is sealed like a payload. A database from before there was
one has none until ``switch`` gives it one.
"""

import hmac
import secrets
import string
from collections.abc import Callable, Iterator
from functools import lru_cache, partial
from typing import Any

from django.db.models import QuerySet

from jobs import db
from jobs.codec.crypto import seal, unseal
from jobs.conf import config
from jobs.core.fields import DIGEST_LENGTH
from jobs.core.states import JobState
from jobs.errors import UndecryptableData
from jobs.models import Job, KeySecret, LimitKey, Schedule, UniqueKey, Worker
from jobs.store import get_store
from jobs.store.statements import Statement

BATCH = 2000

Protect = Callable[[str], str]

_READ = "SELECT value FROM backwave_keysecret"
_LOCK = "LOCK backwave_uniquekey, backwave_limitkey IN {} MODE"
# Writers of keys share the first lock. SQLite's write lock does the same for both.
_SHARE = Statement(_LOCK.format("ROW EXCLUSIVE"), "")
_EXCLUDE = Statement(_LOCK.format("EXCLUSIVE"), "")


def protector() -> Protect:
    """What gives a key its stored form, until the caller's write transaction ends."""
    _, rows = get_store().run(_SHARE.once(), Statement.shared(_READ).once())
    return partial(_protect, rows[0][0] if rows else None)


def add_if_new() -> None:
    """After a migration. In a database that is in use, processes may not know of a secret yet."""
    if not any(model.objects.exists() for model in (KeySecret, Job, UniqueKey, Worker)):
        _add()


def switch() -> Iterator[int]:
    """Add the secret if there is none, and protect every stored key. Yields after each batch.

    What decides whether a key is taken changes in one transaction, for which its writers wait.
    """
    running = Job.objects.filter(state=JobState.RUNNING.value)
    if not KeySecret.objects.exists():
        with db.writing():
            get_store().run(_EXCLUDE.once())
            _add()
            for rows, column in [
                (UniqueKey.objects.all(), "digest"),
                (LimitKey.objects.all(), "key"),
                (running, "limit_key"),
            ]:
                sum(_convert(rows, column))
    yield from _convert(Schedule.objects.all(), "unique_key")
    for column in ("limit_key", "unique_key"):
        yield from _convert(Job.objects.all(), column)


def _add() -> None:
    secret = KeySecret(id=1, _value=seal(secrets.token_hex(32)))
    KeySecret.objects.bulk_create([secret], ignore_conflicts=True)


def _protect(sealed: str | None, key: str) -> str:
    name, colon, digest = key.rpartition(":")
    if not (sealed and digest and digest[0] in string.hexdigits):
        return key
    code = hmac.digest(_opened(sealed, config().encryption_keys), digest.encode(), "sha256")
    return f"{name}{colon}h{code.hex()[: DIGEST_LENGTH - 1]}"


@lru_cache(maxsize=1)
def _opened(sealed: str, encryption_keys: object) -> bytes:
    try:
        return unseal(sealed).encode()
    except UndecryptableData as error:
        message = f"The secret for unique keys and limits cannot be read. {error}"
        raise UndecryptableData(message) from None


def _convert(rows: QuerySet[Any], column: str) -> Iterator[int]:
    """A row that has been given another key meanwhile is left as it is."""
    table, pk = rows.model._meta.db_table, rows.model._meta.pk.column
    statement = f"UPDATE {table} SET {column} = %s WHERE {pk} = %s AND {column} = %s"
    later = rows = rows.exclude(**{column: None}).order_by("pk")
    while page := list(later.values_list("pk", column)[:BATCH]):
        with db.writing_batch(), db.connection().cursor() as cursor:
            protect = protector()
            changes = [(new, id, old) for id, old in page if (new := protect(old)) != old]
            cursor.executemany(statement, changes)
        yield len(changes)
        later = rows.filter(pk__gt=page[-1][0])
