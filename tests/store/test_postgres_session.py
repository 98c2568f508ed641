"""Prepared statements keep the transactions, errors and quoting of ordinary ones."""

from contextlib import closing

import pytest
from django.db import DataError, IntegrityError, OperationalError, connection, transaction

from jobs.models import Queue
from jobs.store.postgres import FLUSH_OUTPUT
from jobs.store.postgres_session import fetch_postgres, stream_postgres, worker_transaction
from jobs.store.sql import Statement

pytestmark = [pytest.mark.postgres, pytest.mark.django_db(transaction=True)]


@pytest.fixture(autouse=True)
def fresh_session():
    """The dispatcher's statements change their session's settings."""
    yield
    connection.close()


def add_queue(name):
    return Statement(
        "INSERT INTO backwave_queue (name) VALUES (%(name)s) RETURNING name", {"name": name}
    )


def queues():
    return set(Queue.objects.values_list("name", flat=True))


def test_statements_in_a_transaction_are_rolled_back_with_it():
    fetch_postgres(add_queue("kept"), prepare=True)
    with worker_transaction():
        assert fetch_postgres(add_queue("a"), add_queue("b")) == [[("a",)], [("b",)]]
        transaction.set_rollback(True)
    assert queues() == {"kept"}


def test_an_error_undoes_the_rows_already_read_and_leaves_the_connection_usable():
    divide = Statement("SELECT 1 / %(by)s::int", {"by": 0})
    stream = stream_postgres(add_queue("undone"), divide)
    assert next(stream) == [("undone",)]
    with pytest.raises(DataError, match="division by zero"):
        next(stream)
    assert list(stream_postgres(add_queue("later"))) == [[("later",)]]
    assert queues() == {"later"}


def test_an_error_at_the_commit_is_raised():
    orphan = Statement("INSERT INTO backwave_tag (job_id, key, value) VALUES (-1, 'a', 'b')", {})
    with pytest.raises(IntegrityError):
        list(stream_postgres(add_queue("undone"), orphan))
    assert queues() == set()


@pytest.mark.slow
def test_a_reply_that_is_left_unread_ends_the_session_and_frees_its_locks():
    long_reply = Statement("SELECT repeat('x', 50000000)", {})
    stream = stream_postgres(add_queue("locked"), Statement(FLUSH_OUTPUT, {}), long_reply)
    assert next(stream) == [("locked",)]
    with closing(connection.copy()) as other, other.cursor() as cursor:
        cursor.execute("BEGIN; SET lock_timeout = '60s'; LOCK backwave_queue; COMMIT")
    with pytest.raises(OperationalError):
        list(stream)


@pytest.mark.parametrize(
    "text", ["it's", "a\\b", "\\'; --", "100%s %(a)s", "$1", "é😀", '"{,}', ""]
)
def test_text_stays_text(text):
    given = {"one": text, "many": [text, "NULL"]}
    echo = Statement("SELECT %(one)s::text, %(many)s::text[]", given)
    assert list(stream_postgres(echo)) == [[(text, [text, "NULL"])]]
