"""Recording the jobs that a bulk action may move, and discarding what nobody confirmed."""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from datetime import timedelta

from django.db.models import Max, Q
from django.db.models.functions import Coalesce

from jobs import db
from jobs.core.actions import Action, Seen
from jobs.core.query import JobQuery
from jobs.core.scope import unscoped
from jobs.core.states import JobState
from jobs.models import Bulk, BulkJob, Job
from jobs.models.base import DueTimeField
from jobs.models.operations import dump_query
from jobs.monitor.selection.querysets import matching
from jobs.operations import moving
from jobs.operations.rules import NOT_INCLUDED, movable
from jobs.operations.values import ActionRefused, ActionResult, BulkStatus
from jobs.store import actions

CHUNK = 50_000
KEEP_UNCONFIRMED = timedelta(hours=1)


def prepare(action: Action, target: JobQuery | Mapping[int, Seen], actor: str) -> Bulk:
    query = target if isinstance(target, JobQuery) else None
    with db.writing():
        bulk = Bulk.objects.create(
            action=action.value, actor=actor, query=dump_query(query), created_at=db.now()
        )
    if isinstance(target, JobQuery):
        _record_matches(bulk, target)
    else:
        _record_ids(bulk, target)
    if bulk.total > 10 * moving.SIZE:
        # Without statistics on these rows, the planner would read and sort all for each batch.
        db.analyze(BulkJob._meta.db_table)
    bulk.status = BulkStatus.PREPARED.value
    with db.writing():
        bulk.save(using=db.alias(), update_fields=["status", "total", "left_out"])
    return bulk


def _record_matches(bulk: Bulk, query: JobQuery) -> None:
    # Without an upper bound, a fast enqueuer could keep this loop going.
    with unscoped():
        newest = Job.objects.aggregate(id=Max("id"))["id"] or 0
    jobs = matching(query).filter(movable(Action(bulk.action), bulk.created_at), id__lte=newest)
    rows = jobs.order_by("id").values(
        "id",
        "state",
        "attempts",
        time=Coalesce("finished_at", "due_at", output_field=DueTimeField()),
    )
    last = 0
    while True:
        chunk = rows.filter(id__gt=last)[:CHUNK]
        select, parameters = chunk.query.get_compiler(db.alias()).as_sql()
        with db.writing_batch(), db.connection().cursor() as cursor:
            cursor.execute(
                "INSERT INTO backwave_bulkjob (bulk_id, job_id, state, attempts, time)"
                f" SELECT %s, id, state, attempts, chunk.time FROM ({select}) AS chunk",
                [bulk.id, *parameters],
            )
            recorded = cursor.rowcount
        bulk.total += recorded
        if recorded < CHUNK:
            return
        last = BulkJob.objects.filter(bulk=bulk).aggregate(id=Max("job_id"))["id"]


def _record_ids(bulk: Bulk, chosen: Mapping[int, Seen]) -> None:
    left_out = Counter[str]()
    for jobs in _movable_batches(Action(bulk.action), chosen, left_out):
        with db.writing_batch():
            BulkJob.objects.bulk_create(
                BulkJob(bulk=bulk, job_id=job.id, **Seen.of(job)._asdict()) for job in jobs
            )
        bulk.total += len(jobs)
    bulk.left_out = dict(left_out)


@unscoped()
def leave_out(bulk: Bulk, states: Collection[JobState]) -> None:
    """Drop the jobs recorded in these states. The caller has locked, and saves, ``bulk``."""
    had_jobs = bool(bulk.total)
    for state in states:
        dropped, _ = BulkJob.objects.filter(bulk=bulk, state=state.value).delete()
        if dropped:
            bulk.total -= dropped
            bulk.left_out[NOT_INCLUDED.format(state=state)] = dropped
    if had_jobs and not bulk.total:
        raise ActionRefused("No job is included. Tick the ones that should run again.")


def preview(action: Action, target: JobQuery | Mapping[int, Seen]) -> ActionResult:
    """What ``prepare`` would record and leave out, without writing anything."""
    if isinstance(target, JobQuery):
        return ActionResult(matching(target).filter(movable(action, db.now())).count())
    left_out = Counter[str]()
    total = sum(map(len, _movable_batches(action, target, left_out)))
    return ActionResult(total, left_out.total(), dict(left_out))


def _movable_batches(
    action: Action, chosen: Mapping[int, Seen], left_out: Counter[str]
) -> Iterator[list[actions.JobStatus]]:
    """Batches of the jobs that can move. The reasons of the rest are counted in ``left_out``."""
    ids, now = list(chosen), db.now()
    for start in range(0, len(ids), moving.SIZE):
        some = ids[start : start + moving.SIZE]
        jobs = actions.read(some)
        problems = {id: moving.skip_reason(action, jobs.get(id), chosen[id], now) for id in some}
        left_out.update(filter(None, problems.values()))
        yield [jobs[id] for id in some if not problems[id]]


def discard(id: int) -> bool:
    """Delete one chunk of an unconfirmed action. Returns whether there is more of it."""
    with db.writing_batch():
        unconfirmed = Bulk.objects.filter(Q(status=None) | Q(status=BulkStatus.PREPARED), id=id)
        # From here on it cannot be confirmed, so a part of it can never run.
        if not unconfirmed.update(status=None):
            return False
        with unscoped():
            some = BulkJob.objects.filter(bulk_id=id).values("id")[:CHUNK]
            if BulkJob.objects.filter(id__in=some).delete()[0] == CHUNK:
                return True
        unconfirmed.delete()
    return False
