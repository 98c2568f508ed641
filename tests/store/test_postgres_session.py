"""A dispatcher's session on PostgreSQL, whose statements are prepared."""

from contextlib import closing

import pytest
from django.db import DataError, IntegrityError, connection

from jobs.store.postgres.session import Query, dispatching, fetch
from tests.store.test_contract import queues
from tests.support.waiting import wait_for

pytestmark = [pytest.mark.postgres, pytest.mark.django_db(transaction=True)]


@pytest.fixture(autouse=True)
def session():
    with dispatching():
        yield


def add_queue(name):
    return Query("INSERT INTO backwave_queue (name) VALUES (%(name)s)", {"name": name})


@pytest.mark.parametrize(
    ("fault", "error"),
    [
        (Query("SELECT 1 / %(by)s::int", {"by": 0}), DataError),
        (Query("INSERT INTO backwave_tag (job_id, value) VALUES (-1, 'a')", {}), IntegrityError),
    ],
)
def test_an_error_undoes_the_whole_round_trip_and_leaves_the_connection_usable(fault, error):
    with pytest.raises(error):
        fetch(add_queue("undone"), fault)
    fetch(add_queue("later"))
    assert queues() == {"later"}


def test_plans_are_kept_also_after_a_reconnection():
    runs = Query(
        "SELECT generic_plans FROM pg_prepared_statements WHERE statement ~ 'INTO b[a]'", {}
    )
    for names in ("ab", "cde"):
        assert fetch(*map(add_queue, names), runs)[-1] == [(len(names),)]
        connection.close()


@pytest.mark.slow
def test_a_reply_that_is_left_unread_ends_the_session_and_frees_its_locks():
    fetch(add_queue("first"))
    long_reply = b"LOCK backwave_queue; SELECT repeat('x', 50000000)"
    connection.connection.pgconn.send_query(long_reply)
    locked = "SELECT FROM pg_locks WHERE relation = 'backwave_queue'::regclass AND granted"
    with closing(connection.copy()) as other, other.cursor() as cursor:
        wait_for(lambda: cursor.execute(locked).rowcount)
        cursor.execute("BEGIN; SET lock_timeout = '60s'; LOCK backwave_queue; COMMIT")


@pytest.mark.parametrize(
    "text", ["it's", "a\\b", "\\'; --", "100%s %(a)s", "$1", "é😀", '"{,}', ""]
)
def test_text_stays_text(text):
    given = {"one": text, "many": [text, "NULL"]}
    assert fetch(Query("SELECT %(one)s::text, %(many)s::text[]", given)) == [
        [(text, [text, "NULL"])]
    ]
