"""Writing a large batch of results on a second connection, while the dispatcher claims."""

import logging
import threading
import time
from collections.abc import Sequence
from queue import Empty, SimpleQueue

from jobs import db
from jobs.db.dedicated import dedicated_connection
from jobs.encoding import error_type_of
from jobs.store.finish import AttemptResult, NewStates
from jobs.store.finish_and_claim import finish_and_claim
from jobs.worker.connections import close_connections

logger = logging.getLogger("jobs.worker")

# A smaller batch shares the claim's transaction: a second commit can cost more than it saves.
LARGE_BATCH = 64
IDLE_SECONDS = 10.0
# After a failure, every batch shares the claim's transaction for this long. So a worker that
# cannot write its results stops claiming, and one that gets no second connection goes on.
REST_SECONDS = 60.0


class ParallelWriter:
    """Its thread starts with the first large batch, and has a connection only while they come."""

    def __init__(self) -> None:
        self._batches: SimpleQueue[Sequence[AttemptResult] | None] = SimpleQueue()
        self._replies: SimpleQueue[NewStates | None] = SimpleQueue()
        self._thread: threading.Thread | None = None
        self._rests_until = 0.0

    def start(self, results: Sequence[AttemptResult]) -> bool:
        """Say whether it takes the batch. If it does, the caller must ``wait`` for it."""
        is_resting = time.monotonic() < self._rests_until
        if len(results) < LARGE_BATCH or is_resting or not db.allows_parallel_writers():
            return False
        if not self._thread:
            self._thread = threading.Thread(target=self._serve, name="backwave-writer", daemon=True)
            self._thread.start()
        self._batches.put(results)
        return True

    def wait(self) -> NewStates | None:
        """``None`` if the batch must be written again."""
        return self._replies.get()

    def close(self) -> None:
        if self._thread:
            self._batches.put(None)
            self._thread.join()

    def _serve(self) -> None:
        with dedicated_connection():
            while results := self._next_batch():
                self._replies.put(self._write(results))

    def _next_batch(self) -> Sequence[AttemptResult] | None:
        try:
            return self._batches.get(timeout=IDLE_SECONDS)
        except Empty:
            close_connections()
            return self._batches.get()

    def _write(self, results: Sequence[AttemptResult]) -> NewStates | None:
        try:
            db.connection().queries_log.clear()
            return finish_and_claim(results, None)[0]
        except Exception as error:
            logger.info("A second connection could not write outcomes (%s).", error_type_of(error))
            self._rests_until = time.monotonic() + REST_SECONDS
            close_connections()
            return None
