"""A bulk requeue and a prune, once each, against one plain transaction on the same rows.

That transaction is the floor: it holds its locks throughout, keeps no record and is rolled back.
Pruning is a command, and its start-up counts.
"""

from django.db import connection, transaction

from jobs import JobQuery, monitor, operations
from jobs.models import Job
from tests.benchmarks.harness import timed

REQUEUE = """
    UPDATE backwave_job SET state = 'scheduled', budget = 1, due_at = enqueued_at,
        finished_at = NULL
    WHERE state = 'dead_lettered'"""
OLD = "FROM backwave_job WHERE state = 'succeeded' AND finished_at < %s"
PRUNE = [
    f"DELETE FROM backwave_tag WHERE job_id IN (SELECT id {OLD})",
    f"DELETE FROM backwave_attempt WHERE job_id IN (SELECT id {OLD})",
    f"DELETE {OLD}",
]


def run(bench):
    def compare(work, query, ours, statements, *parameters):
        jobs = monitor.count_jobs(query)
        plain, changed = timed(_roll_back, statements, parameters)
        own, _ = timed(ours)
        assert (changed, monitor.count_jobs(query)) == (jobs, 0)
        bench.report(work, 1000 * jobs / own, "jobs/s", "plain SQL", 1000 * jobs / plain)
        return 1000 * jobs / own

    def requeue():
        operations.requeue(dead, actor="bench")

    def prune():
        age = (monitor.now() - until).total_seconds()
        command = database.processes.manage("backwave_prune", f"--succeeded={age:.3f}s")
        assert command.wait() == 0

    with bench.database(bench.jobs) as database:
        dead = JobQuery(state="dead_lettered")
        compare("Requeue every dead letter", dead, requeue, [REQUEUE])
        succeeded = Job.objects.filter(state="succeeded").order_by("finished_at")
        until = succeeded[bench.jobs // 10].finished_at
        old = JobQuery(state="succeeded", finished_until=until)
        stored = connection.ops.adapt_datetimefield_value(until)
        pruning = compare("Prune the oldest tenth", old, prune, PRUNE, stored)
        until = succeeded[bench.jobs // 10].finished_at
        own, result = timed(operations.erase, JobQuery(state="succeeded", finished_until=until))
        rate = 1000 * result.moved / own
        bench.report("Erase the next tenth", rate, "jobs/s", "pruning", pruning, target=0.5)


def _roll_back(statements, parameters):
    """Returns how many rows the last statement changed."""
    with transaction.atomic(), connection.cursor() as cursor:
        for statement in statements:
            cursor.execute(statement, parameters)
        transaction.set_rollback(True)
        return cursor.rowcount
