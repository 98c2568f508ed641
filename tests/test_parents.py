"""``parent_id``: the job that was running when another was enqueued."""

from io import StringIO

import pytest
from django.core.management import call_command

from jobs import JobQuery, monitor, operations
from jobs.models import Job
from jobs.testing import drain
from tests.handlers import evidence
from tests.integrations import example_tasks

pytestmark = pytest.mark.django_db


def children(id):
    return sorted(job.id for job in monitor.list_jobs(JobQuery(parent_id=id)))


@pytest.fixture
def family():
    parent, other = evidence.fan_out.enqueue(2), evidence.fan_out_async.enqueue()
    drain()
    assert children(other) == [monitor.get_sensitive_data(other).output]
    return parent, monitor.get_sensitive_data(parent).output


def test_children_name_their_parent_and_outlive_it(family):
    parent, ids = family
    assert monitor.get_job(parent).parent_id is None
    Job.objects.filter(id=parent).delete()
    assert children(parent) == ids
    assert [monitor.get_job(id).parent_id for id in ids] == [parent] * 3


def test_a_task_has_a_parent_too():
    evidence.STEPS[:] = [lambda _: example_tasks.add.enqueue(1)]
    parent = evidence.call.enqueue()
    drain()
    [child] = children(parent)
    assert monitor.get_job(child).wire_name == example_tasks.add.module_path


def test_the_filter_works_everywhere(family, client, make_user):
    parent, ids = family
    client.force_login(make_user("ann", "view_job"))
    listed = client.get(f"/ops/api/jobs/?parent_id={parent}").json()["results"]
    assert [(job["id"], job["parent_id"]) for job in listed] == [(id, parent) for id in ids[::-1]]
    exported = b"".join(client.get(f"/ops/jobs/export.csv?parent_id={parent}"))
    assert len(exported.splitlines()) == 1 + len(ids)
    call_command("backwave_jobs", "list", "--parent-id", str(parent), stdout=(out := StringIO()))
    assert [line.split()[0] for line in out.getvalue().splitlines()[1:]] == [*map(str, ids[::-1])]
    Job.objects.update(state="dead_lettered")
    assert operations.cancel(JobQuery(parent_id=parent)).moved == 3
