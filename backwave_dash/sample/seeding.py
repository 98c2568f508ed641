"""Loading the reference workload."""

from datetime import UTC, datetime

from tqdm import tqdm

from backwave_dash.sample import tables
from backwave_dash.sample.incident import Incident
from backwave_dash.sample.workload import Workload
from jobs import db
from jobs.index.maintenance import bulk_load
from jobs.models import Job, Release
from jobs.store.failures import register


class NotEmpty(Exception):
    """The database already holds jobs."""


def seed_jobs(
    jobs: int, seed: int = 0, *, incident: bool = True, progress: bool = False
) -> Incident:
    """Load all of the jobs or, if interrupted, none. Returns the incident among them.

    Without ``incident``, nothing is planted: neither that nor a slow tenant.
    """
    # Before the facet index is touched, and again once no other writer can come between.
    _require_no_jobs()
    with bulk_load(progress=progress), db.writing():
        tables.lock()
        _require_no_jobs()
        workload = Workload(jobs, seed, db.now(), incident=incident)
        bar = tqdm(desc="Seeding", total=jobs, unit=" jobs", disable=not progress)
        with bar, tables.without_indexes():
            for batch in workload.batches(tables.reserve_ids(jobs)):
                for table, rows in batch.by_table():
                    tables.insert(table, rows)
                bar.update(len(batch.jobs))
            bar.set_postfix_str("building indexes")
        register({failure.cause for failure in workload.failures})
        for name, start in workload.releases.items():
            Release.objects.update_or_create(
                {"started_at": datetime.fromtimestamp(start, UTC)}, name=name
            )
    return workload.incident


def _require_no_jobs() -> None:
    if Job.objects.exists():
        raise NotEmpty
