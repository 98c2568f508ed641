"""The prepared statements of a dispatcher's PostgreSQL connection.

They go past psycopg's cursor, which chooses its converters anew for every call, and gives no rows
until it has them all.
"""

import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from typing import Any

from psycopg import Connection, errors, generators, pq
from psycopg.adapt import Transformer

from jobs.store.sql import Rows, Statement


class PreparedStatements:
    """Prepares each statement at its first use."""

    def __init__(self, connection: Connection[Any]) -> None:
        self._connection = connection
        self._prepared: dict[str, _Prepared] = {}

    def stream(self, statements: Iterable[Statement]) -> Iterator[Rows]:
        """Send them in one message, and yield the rows of each as they arrive.

        Read to the end. In autocommit, PostgreSQL commits before it answers the last statement, so
        the earlier rows may yet be rolled back.
        """
        connection, used, calls = self._connection, [], []
        for text, parameters in statements:
            if text not in self._prepared:
                name = f"backwave_{len(self._prepared)}"
                self._prepared[text] = _Prepared(connection, name, text)
            used.append(prepared := self._prepared[text])
            calls.append(prepared.call(parameters))
        # atomic() only turns autocommit off, and leaves BEGIN to whoever sends the first statement.
        is_idle = connection.pgconn.transaction_status == pq.TransactionStatus.IDLE
        begin = [b"BEGIN"] if is_idle and not connection.autocommit else []
        connection.pgconn.send_query(b";".join(begin + calls))
        connection.wait(generators.send(connection.pgconn))
        if begin:
            self._next_result()
        for prepared in used:
            yield prepared.rows(self._next_result())
        connection.wait(generators.fetch_many(connection.pgconn))

    def _next_result(self) -> pq.abc.PGresult:
        connection = self._connection
        result: pq.abc.PGresult | None = connection.wait(generators.fetch(connection.pgconn))
        assert result
        if result.status == pq.ExecStatus.FATAL_ERROR:
            error = errors.error_from_result(result, connection.info.encoding)
            with suppress(errors.Error):  # The server may have closed the connection.
                connection.wait(generators.fetch_many(connection.pgconn))
            raise error
        return result


class _Prepared:
    def __init__(self, connection: Connection[Any], name: str, text: str) -> None:
        self._names = list(dict.fromkeys(re.findall(r"%\((\w+)\)s", text)))
        numbers = {each: f"${number}" for number, each in enumerate(self._names, 1)}
        connection.execute(f"PREPARE {name} AS {text % numbers}")
        self._execute = f"EXECUTE {name}{'(%b)' if self._names else '%b'}".encode()
        self._converter = Transformer(connection)
        self._knows_columns = False
        self._last_parameters: Mapping[str, Any] | None = None
        self._last_call = b""

    def call(self, parameters: Mapping[str, Any]) -> bytes:
        """The ``EXECUTE``. A claim's parameters rarely change, so the last one is kept."""
        if parameters != self._last_parameters:
            literals = [self._converter.as_literal(parameters[name]) for name in self._names]
            self._last_parameters = parameters
            self._last_call = self._execute % b",".join(literals)
        return self._last_call

    def rows(self, result: pq.abc.PGresult) -> Rows:
        self._converter.set_pgresult(result, set_loaders=not self._knows_columns)
        self._knows_columns = True
        return self._converter.load_rows(0, result.ntuples, tuple)
