"""Tags through chains, groups and chords."""

import json

import pytest
from celery import chain, chord, group

from jobs import JobTags, monitor, tagged
from jobs.integrations.celery import flush, with_tags
from tests.celery_fleet import tasks
from tests.celery_fleet.fleet import job_of, output_of, tag_texts
from tests.celery_fleet.tasks import add, total
from tests.support.waiting import wait_for

pytestmark = [pytest.mark.slow, pytest.mark.postgres]

TENANT = JobTags.EMPTY.with_tag("tenant", "42")


def finished(count):
    """Once ``count`` jobs have finished: the tags of each, by its output."""

    def all_finished():
        # A worker may report that it published a task after an earlier test has seen that task end.
        stored = {job.id: job for job in monitor.list_jobs()}
        jobs = [job for job in stored.values() if job.parent_id in (None, *stored)]
        return sum(bool(job.finished_at) for job in jobs) >= count and jobs

    jobs = wait_for(all_finished, f"{count} jobs")
    assert len(jobs) == count
    return {json.dumps(output_of(job)): tag_texts(job) - {"math"} for job in jobs}


def by_block(workflow):
    with tagged(TENANT):
        workflow.delay()


def by_call(workflow):
    workflow.apply_async(tags=TENANT)


def by_signature(workflow):
    with_tags(workflow, TENANT).delay()


WORKFLOWS = {
    "chain": (lambda: add.s(1, 1) | add.s(1) | add.s(1), [2, 3, 4]),
    "group": (lambda: group(add.s(n, 0) for n in (1, 2, 3)), [1, 2, 3]),
    "chord": (lambda: chord([add.s(1, 0), add.s(2, 0)], total.s()), [1, 2, 3]),
    "link": (lambda: add.s(1, 1).set(link=add.s(5)), [2, 7]),
    "chord-first": (
        lambda: chain(group(add.s(1, 0), add.s(2, 0)), total.s(), add.s(1)),
        range(1, 5),
    ),
    "nested": (
        lambda: add.s(1, 0) | group(add.s(1), add.s(2) | add.s(1)) | total.s() | add.s(1),
        [1, 2, 3, 4, 6, 7],
    ),
    "replaced": (lambda: tasks.replaced.s(1), [None, 2, 12]),
}


@pytest.mark.parametrize("publish", [by_block, by_call, by_signature])
@pytest.mark.parametrize("name", WORKFLOWS)
def test_tags_reach_every_task_of_a_workflow(fleet, name, publish):
    build, outputs = WORKFLOWS[name]

    publish(build())

    assert finished(len(outputs)) == {json.dumps(output): {"tenant=42"} for output in outputs}


def test_the_closest_tag_wins_and_stays_with_its_own_task(fleet):
    def tenant(value):
        return JobTags.EMPTY.with_tag("tenant", value).with_label(f"from-{value}")

    workflow = with_tags(add.s(1, 0), tenant("a")) | add.s(1) | with_tags(add.s(1), tenant("c"))
    with tagged(tenant("block")):
        workflow.delay()

    assert finished(3) == {
        "1": {"tenant=a", "from-a", "from-block"},
        "2": {"tenant=block", "from-block"},
        "3": {"tenant=c", "from-c", "from-block"},
    }


def test_a_signature_is_left_as_it_was(fleet):
    workflow = add.s(1, 0).set(link=add.s(1))
    before = json.dumps(workflow)

    by_block(workflow), by_call(workflow), by_signature(workflow)

    assert json.dumps(workflow) == before
    finished(6)


def test_an_error_callback_is_tagged(fleet):
    by_block(tasks.fail.s().set(link_error=total.si([4, 4])))

    assert finished(2) == {"null": {"tenant=42"}, "8": {"tenant=42"}}


def test_a_task_hands_on_only_the_inherited_keys(fleet):
    parent = job_of(tasks.spawn.apply_async(tags=TENANT.with_tag("request", "r1")), "succeeded")

    assert tag_texts(job_of(output_of(parent), "succeeded")) == {"math", "request=r1"}


def test_a_replaced_id_finds_the_replacement(fleet):
    result = tasks.replaced.delay(1)

    finished(3)
    assert output_of(job_of(result, "succeeded")) == 12


def test_the_poller_of_a_chord_tags_its_body_and_is_no_job(fleet):
    header = group(add.s(1, 0), add.s(2, 0))
    with tagged(TENANT):
        # This is how every backend without a counter of its own waits for a chord.
        tasks.app.backend.fallback_chord_unlock(
            header.delay(), total.s(), countdown=0, interval=0.1
        )

    assert finished(3) == {output: {"tenant=42"} for output in "123"}


@pytest.mark.parametrize("tags", ["billing", ["billing"]])
def test_wrong_tags_are_refused_before_anything_is_sent(broker, tags):
    with pytest.raises(TypeError, match="collection of JobTag"):
        add.apply_async([1, 1], tags=tags, queue="refused")
    with pytest.raises(TypeError, match="collection of JobTag"):
        with_tags(add.s(1, 1), tags)

    assert flush(60)
    assert (tasks.board().llen("refused"), monitor.count_jobs()) == (0, 0)
