"""A process that stands still inside one of our transactions."""

from contextlib import closing

import pytest
from django.db import Error, connection

from jobs import db
from jobs.db import sql

pytestmark = [pytest.mark.postgres, pytest.mark.django_db(transaction=True)]


def test_its_locks_are_freed_and_it_writes_nothing(monkeypatch):
    monkeypatch.setattr(db, "IDLE_TIMEOUT", 0.2)
    add_queue = "INSERT INTO backwave_queue (name) VALUES ('mail')"
    with closing(connection.copy()) as other, other.cursor() as cursor:
        cursor.execute("SET lock_timeout = '20s'")

        def stand_still():
            sql.execute(add_queue)
            assert cursor.execute(add_queue).rowcount == 1

        with pytest.raises(Error, match="idle-in-transaction"):
            db.writing()(stand_still)()
    connection.close()
