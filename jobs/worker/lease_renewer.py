"""Keeping a worker's leases, and learning what became of its attempts."""

import time
from collections.abc import Collection

from jobs import db
from jobs.store import leases
from jobs.store.finish import AttemptKey
from jobs.worker.connections import driver_parameters
from jobs.worker.options import Options
from jobs.worker.run import Run
from jobs.worker.stand_in import StandIn

CHECK_INTERVAL = 0.5


class LeaseRenewer:
    def __init__(self, worker: str, options: Options) -> None:
        self._worker = worker
        self._options = options
        self._renew_at = self._check_at = 0.0
        self._stand_in: StandIn | None = None

    @property
    def next_at(self) -> float:
        return self._renew_at

    def renew(self, runs: Collection[Run]) -> None:
        if (now := time.monotonic()) >= self._renew_at:
            options = self._options
            leases.renew(self._worker, options.queues, options.concurrency, options.lease)
            self._renew_at = now + options.renewal_interval
            self.pulse(runs)

    def pulse(self, runs: Collection[Run]) -> None:
        if runs or self._stand_in:
            self._stand_in = self._stand_in or self._hire()
            first = min((run.abandon_at for run in runs), default=float("inf"))
            self._stand_in.pulse(first - time.monotonic())

    def cover(self, runs: Collection[Run], new: Collection[Run]) -> None:
        """Call before new handlers start: any of them may keep this thread from running again."""
        if not self._stand_in or any(run.has_timeout for run in new):
            self.pulse(runs)

    def check(self, runs: Collection[Run]) -> None:
        """Tell the handlers whose job was cancelled, or given to another worker, to stop."""
        if not runs:
            self._check_at = time.monotonic() + CHECK_INTERVAL
        elif time.monotonic() >= self._check_at:
            held = self.held()
            for run in runs:
                if held.get(run.key, True):
                    run.context.cancelled = True
            self._check_at = time.monotonic() + CHECK_INTERVAL

    def held(self) -> dict[AttemptKey, bool]:
        return leases.held_by(self._worker)

    def close(self) -> None:
        if self._stand_in:
            self._stand_in.close()

    def _hire(self) -> StandIn:
        if db.is_postgres():
            driver, statements = "psycopg", list(leases.renewal_statements())
            extra: dict[str, object] = {"autocommit": True, "prepare_threshold": None}
        else:
            driver = "sqlite3"
            names = {name: f":{name}" for name in ("worker", "lease", "life")}
            statements = [statement % names for statement in leases.renewal_statements()]
            name = str(db.connection().settings_dict["NAME"])
            extra = {"database": name, "isolation_level": None}
        return StandIn(
            driver=driver,
            parameters=driver_parameters() | extra,
            statements=statements,
            values=leases.renewal_parameters(self._worker, self._options.lease),
            interval=self._options.renewal_interval,
            lease=self._options.lease,
            supervised=self._options.supervised,
        )
