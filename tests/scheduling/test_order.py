"""Who runs next: priorities, fair turns and pauses."""

from datetime import timedelta
from random import Random

import pytest

from jobs import JobQuery, enqueue_many, fair_key, monitor, operations, schedule
from jobs.core import lifecycle
from jobs.index import maintenance
from jobs.limits.limiter import Limiter
from jobs.limits.sweep import Sweep
from jobs.models import Attempt, Job, LimitKey, Tag
from jobs.store.attempts import claim_jobs, finish_attempts
from jobs.store.claim import ClaimRequest
from jobs.store.results import AttemptResult
from jobs.testing import capture, drain
from tests.handlers.order import parent, picky, shared, urgent
from tests.handlers.worker import echo, permanent

pytestmark = pytest.mark.django_db


def started():
    return list(Attempt.objects.order_by("id").values_list("job", flat=True))


def keys_started():
    return "".join(monitor.get_job(id).fair_key or "-" for id in started())


def enqueue_keys(keys, job_type=echo, **options):
    return enqueue_many(
        job_type.using(fair_key=None if key == "-" else key, **options).prepare() for key in keys
    )


def claim(count, queues=(), **options):
    return claim_jobs(ClaimRequest("w", queues, count, 30, **options)).claims


def test_queues_come_first_then_priority_then_due_time():
    early = timedelta(seconds=-5)
    usual, first, low, high, other = (
        echo.using(**options).enqueue()
        for options in (
            *({}, {"run_after": early}, {"priority": -100, "run_after": 2 * early}),
            *({"priority": 100}, {"queue": "other", "priority": -1}),
        )
    )
    claims = claim(10, ["other", "default"])
    assert [each.job_id for each in claims] == [other, high, first, usual, low]


@pytest.mark.parametrize("job_type", [echo, shared])
@pytest.mark.parametrize("queues", [(), ["default"]])
def test_keys_take_turns_and_jobs_without_one_share_a_turn(job_type, queues):
    enqueue_keys("aaaaa--bc", job_type)
    enqueue_keys("zz", job_type, priority=1)
    drain(queues)
    assert keys_started() == "zz" + "-abc" + "-a" + "aaa"


def test_a_slot_goes_to_the_key_with_the_fewest_running():
    enqueue_keys("a" * 20 + "b" * 20 + "c" * 20)
    claims = claim(6, running={"a": 5, "b": 1})
    assert "".join(each.fair_key for each in claims) == "cbcbcb"
    Job.objects.exclude(fair_key="a").delete()
    assert len(claim(8, running={"a": 5})) == 8


def test_a_second_key_starts_in_the_next_claim_beside_a_flood():
    enqueue_keys("m" * 500)
    request = ClaimRequest("w", (), 20, 30, running={"m": 4})
    for key in "azm-":
        claim_jobs(request), claim_jobs(request)
        [id] = enqueue_keys(key)
        assert (id in [each.job_id for each in claim_jobs(request).claims]) == (key != "m")


def test_a_job_that_commits_late_with_an_earlier_time_is_found_after_a_fresh_start(monkeypatch):
    enqueue_keys("-" * 100)
    request = ClaimRequest("w", (), 10, 30)
    claim_jobs(request)
    late = echo.using(run_after=timedelta(hours=-1)).enqueue()
    monkeypatch.setattr(request.turns, "_start_at", 0)
    assert claim_jobs(request).claims[0].job_id == late


def test_a_key_comes_from_using_then_the_block_then_the_parent():
    with fair_key(42):
        jobs = [echo.prepare(), echo.using(fair_key="own").prepare(), parent.prepare()]
    with capture() as captured:
        enqueue_many(jobs)
    enqueue_many(jobs)
    assert [job.fair_key for job in captured] == ["42", "own", "42"]
    drain()
    keys = [job.fair_key for job in monitor.list_jobs()]
    assert keys[:2] == ["own", "42"]
    assert monitor.count_jobs(JobQuery(fair_key=42)) == 3


@pytest.mark.parametrize(
    "options",
    [
        *({"priority": 101}, {"priority": True}, {"fair_key": ""}, {"fair_key": 1.5}),
        *({"fair_key": "a" * 201}, {"expires": timedelta(0)}, {"expires": 5}, {"timeout": 0}),
        *({"max_attempts": 0}, {"debounce": "a", "unique": "a"}, {"debounce_max": timedelta(1)}),
    ],
)
def test_a_bad_option_is_named(options):
    with pytest.raises((TypeError, ValueError), match=next(iter(options))[:4]):
        echo.using(**options)


@pytest.mark.parametrize("ending", [lifecycle.snoozed(timedelta(0)), lifecycle.released()])
def test_a_job_keeps_its_place_through_any_ending_and_a_requeue(ending):
    id = permanent.using(priority=-3, fair_key="k", expires=timedelta(1), max_attempts=2).enqueue()
    before = monitor.get_job(id)
    finish_attempts([AttemptResult(*claim(1)[0].ref, ending)])
    drain()
    dead = monitor.get_job(id)
    assert (dead.priority, dead.fair_key, dead.deadline) == (-3, "k", before.deadline)
    operations.requeue([id])
    job = monitor.get_job(id)
    assert (job.priority, job.fair_key, job.deadline, job.budget) == (-3, "k", None, 2)


@pytest.mark.parametrize("indexed", [False, True])
def test_the_sidebar_has_priority_and_fair_key_only_where_they_vary(indexed):
    def groups(query=None):
        if indexed:
            maintenance.catch_up()
        found = monitor.get_sidebar(query).groups
        return {g.dimension: [f.value for f in g.values] for g in found if g.dimension in wanted}

    wanted = ("priority", "fair_key")
    enqueue_keys("--")
    assert groups() == {}
    enqueue_keys("aab", priority=-5)
    assert groups() == {"priority": ["-5", "0"], "fair_key": ["a", "b"]}
    assert groups(JobQuery(priority=0)) == {"priority": ["0"]}


@pytest.mark.parametrize(
    ("noun", "name"), [("queue", "bulk"), ("type", "o.shared"), ("type", "w.echo"), ("key", 7)]
)
def test_a_pause_holds_any_backlog_and_keeps_no_other_job_waiting(noun, name):
    job_type = shared if name == "o.shared" else echo
    ids = enqueue_many([job_type.using(queue="bulk", fair_key=7).prepare()] * 1300)
    other = urgent.using(priority=-1).enqueue()
    assert getattr(operations, f"pause_{noun}")(name, actor="ann")
    assert not getattr(operations, f"pause_{noun}")(name)
    assert (drain(), started()) == (1, [other])
    assert [pause.value for pause in monitor.list_pauses()] == [str(name)]
    assert monitor.list_queues()[0].oldest_due_at

    operations.cancel(ids[3:-2])
    assert getattr(operations, f"resume_{noun}")(name)
    drain()
    assert started()[1:] == [*ids[:3], *ids[-2:]]
    assert monitor.list_audit(actor="ann")[0].action == f"pause_{noun}"


def test_a_job_under_two_pauses_waits_for_both():
    echo.using(fair_key="k").enqueue()
    operations.pause_key("k"), operations.pause_queue("default")
    assert not drain()
    operations.resume_queue("default")
    assert not drain()
    operations.resume_key("k")
    assert drain() == 1


def test_a_limits_place_goes_to_a_job_that_can_start():
    bulk, critical = (shared.using(queue=queue).enqueue() for queue in ("bulk", "critical"))
    others = enqueue_keys("---", queue="critical")
    drain(["critical", "bulk"])
    assert started() == [critical, *others, bulk]


def test_a_keys_paused_jobs_hide_none_of_its_others():
    enqueue_keys("a" * 1200, shared)
    [id] = enqueue_keys("b", shared, priority=-1)
    operations.pause_key("a")
    assert (drain(), started()) == (1, [id])


def test_held_time_is_no_part_of_the_oldest_wait(clock):
    enqueue_keys("--", shared)
    limiter = Limiter("w", 10**6)
    request = ClaimRequest("w", (), 1, 10**6, limited_types=limiter.types)
    [first] = limiter.run(claim_jobs(request).candidates)[0]
    clock.shift(40)
    finish_attempts([AttemptResult(*first.ref, lifecycle.SUCCEEDED)])
    assert Sweep(()).free() == 1
    assert monitor.list_queues()[0].oldest_due_at == monitor.now()


@pytest.mark.parametrize(
    ("names", "attempts"), [(["reset"], 3), (["key"], 1), (["reset", "key"], 1)]
)
def test_only_the_named_errors_are_retried(names, attempts):
    id = picky.enqueue(*names)
    assert (drain(), monitor.get_job(id).state) == (attempts, "dead_lettered")


def test_changing_any_tag_changes_nothing_about_what_runs():
    def run(seed):
        options, tags, first = Random(0), Random(seed), None
        for _ in range(40):
            job_type = options.choice([echo, shared]).using(
                priority=options.choice([0, 0, 1]),
                fair_key=options.choice([None, "a", "b"]),
                tags={
                    key: tags.choice("ab1") for key in ("priority", "fair_key", "queue", "tenant")
                },
                labels=[tags.choice(["priority", "paused", "a"])],
            )
            id = job_type.enqueue()
            first = first or id
        Tag.objects.filter(value=tags.choice("ab1")).delete()
        drain()
        order = [id - first for id in started()]
        operations.erase(JobQuery(), everything=True)
        LimitKey.objects.all().delete()
        return order

    assert run(1) == run(2) == run(3) != list(range(40))


def test_a_schedules_jobs_have_its_targets_order():
    schedule("o.nightly", "@daily", urgent.using(fair_key="k"))
    job = monitor.get_job(operations.run_schedule("o.nightly"))
    assert (job.priority, job.fair_key, job.deadline - job.due_at) == (
        5,
        "k",
        timedelta(minutes=10),
    )
