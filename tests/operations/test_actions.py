from datetime import timedelta

import pytest
from django.utils import timezone

from jobs import JobQuery, JobState, JobTagPredicate, monitor, operations
from jobs.models import Job
from jobs.operations import Action, ActionRefused, ActionResult
from tests.support.rows import make_job

pytestmark = pytest.mark.django_db

DEAD = JobQuery(state=JobState.DEAD_LETTERED)
TOMORROW = timezone.now() + timedelta(days=1)
KINDS = {
    "due": ("scheduled", {}),
    "later": ("scheduled", {"due_at": TOMORROW}),
    "running": ("running", {}),
    "stopping": ("running", {"cancel_requested": True}),
    "succeeded": ("succeeded", {}),
    "dead": ("dead_lettered", {}),
    "cancelled": ("cancelled", {}),
}
BY_QUERY = {
    Action.REQUEUE: {"dead", "cancelled"},
    Action.CANCEL: {"due", "later", "running", "dead"},
    Action.RUN_NOW: {"later"},
    Action.ERASE: set(KINDS),
}
BY_ID = BY_QUERY | {Action.REQUEUE: {"dead", "cancelled", "succeeded"}}


def one_of_each():
    return {kind: make_job(state, **columns) for kind, (state, columns) in KINDS.items()}


@pytest.mark.parametrize("action", [Action.REQUEUE, Action.CANCEL, Action.RUN_NOW])
@pytest.mark.parametrize("how", ["query", "ids", "one by one"])
def test_each_action_moves_the_states_of_its_table_and_is_harmless_twice(action, how):
    ids = one_of_each()
    before = {kind: monitor.get_job(id) for kind, id in ids.items()}
    targets = {
        "query": [JobQuery(queue="default")],
        "ids": [list(ids.values())],
        "one by one": [[id] for id in ids.values()],
    }[how]
    expected = (BY_QUERY if how == "query" else BY_ID)[action]
    act = getattr(operations, action)

    results = [act(target) for target in targets]

    after = {kind: monitor.get_job(id) for kind, id in ids.items()}
    assert {kind for kind in ids if after[kind] != before[kind]} == expected
    assert sum(result.moved for result in results) == len(expected)
    skipped = 0 if how == "query" else len(ids) - len(expected)
    assert sum(result.skipped for result in results) == skipped
    assert sum(sum(result.problems.values()) for result in results) == skipped

    log = monitor.list_audit()
    assert sum(entry.moved for entry in log) == len(expected)
    assert not any(act(target).moved for target in targets)
    assert {kind: monitor.get_job(id) for kind, id in ids.items()} == after
    assert monitor.list_audit() == log


@pytest.mark.parametrize("action", Action)
def test_refusal_agrees_with_the_table(action):
    jobs = {kind: monitor.get_job(id) for kind, id in one_of_each().items()}
    allowed = {kind for kind, job in jobs.items() if not operations.refusal(action, job)}
    assert allowed == BY_ID[action]


def test_a_requeue_keeps_id_tags_and_history_and_resets_the_rest():
    leftovers = {"retrying": True, "cancel_requested": True, "run_alone": True}
    id = make_job(
        "dead_lettered", tags={"tenant": "42"}, max_attempts=7, grace_until=TOMORROW, **leftovers
    )
    before, history = monitor.get_job(id), monitor.list_attempts(id)

    assert operations.requeue([id]) == ActionResult(moved=1)

    job = monitor.get_job(id)
    assert (job.state, job.budget, job.attempts, job.finished_at) == ("scheduled", 7, 1, None)
    assert before.finished_at < job.due_at <= monitor.now()
    assert (job.tags, monitor.list_attempts(id)) == (before.tags, history)
    assert not any(Job.objects.values_list(*leftovers, "grace_until").get())


def test_cancel_only_asks_a_running_job_and_keeps_a_dead_letters_error():
    running, dead = make_job("running"), make_job("dead_lettered")
    retrying = make_job(retrying=True, due_at=TOMORROW)

    operations.cancel([running, dead, retrying])

    running, dead, retrying = map(monitor.get_job, (running, dead, retrying))
    assert (running.state, running.cancel_requested, running.finished_at) == ("running", True, None)
    assert (dead.state, dead.error_type) == ("cancelled", "TimeoutError")
    assert (retrying.state, retrying.retrying) == ("cancelled", False)
    assert retrying.finished_at


def test_a_filtered_requeue_moves_exactly_its_jobs():
    ours = [make_job("dead_lettered", tags={"tenant": "42"}) for _ in range(3)]
    theirs = [make_job("dead_lettered", tags={"tenant": "7"}) for _ in range(4)]

    result = operations.requeue(DEAD.with_predicate(JobTagPredicate.has_key_value("tenant", "42")))

    assert result == ActionResult(moved=3)
    assert {job.id for job in monitor.list_jobs(DEAD)} == set(theirs)
    assert {job.id for job in monitor.list_jobs(JobQuery(state="scheduled"))} == set(ours)


def test_an_empty_list_moves_nothing_and_an_empty_query_must_be_meant():
    make_job("dead_lettered")
    assert operations.requeue([], everything=True) == ActionResult()
    with pytest.raises(ValueError, match="everything=True"):
        operations.requeue(JobQuery())
    assert operations.requeue(JobQuery(), everything=True).moved == 1


def test_repeated_and_unknown_ids():
    id = make_job("dead_lettered")
    result = operations.requeue([id, id, 0, -1, id + 1, 10**30])
    assert result == ActionResult(1, 4, {"The job does not exist.": 4})
    assert operations.requeue([10**30]).skipped == 1


@pytest.mark.parametrize(
    ("target", "options", "error", "message"),
    [
        (None, {}, TypeError, "JobQuery or a list of ids"),
        (7, {}, TypeError, "JobQuery or a list of ids"),
        ("12", {}, TypeError, "JobQuery or a list of ids"),
        (["12"], {}, TypeError, "integer"),
        ([True], {}, TypeError, "integer"),
        ([1], {"attempts": {"1": 1}}, TypeError, "integer"),
        ([1], {"attempts": {1: "1"}}, TypeError, "integer"),
        (DEAD, {"attempts": {1: 1}}, TypeError, "list of ids"),
        (DEAD, {"actor": 5}, TypeError, "user or a string"),
        (DEAD, {"reason": "a\0"}, ActionRefused, "NUL"),
        (DEAD, {"reason": "x" * 1001}, ActionRefused, "limit is 1000"),
        (DEAD, {"spread": 5}, TypeError, "timedelta"),
        (DEAD, {"spread": timedelta(seconds=-1)}, ActionRefused, "between zero"),
        (DEAD, {"spread": timedelta.max}, ActionRefused, "7 days"),
    ],
)
def test_bad_input_is_named_and_moves_nothing(target, options, error, message):
    make_job("dead_lettered")
    with pytest.raises(error, match=message):
        operations.requeue(target, **options)
    assert monitor.count_jobs(DEAD) == 1


def test_a_repeated_click_does_not_requeue_a_job_that_has_died_again():
    id = make_job("dead_lettered")
    assert operations.requeue([id], attempts={id: 1}).moved == 1
    Job.objects.update(state="dead_lettered", attempts=2)

    again = operations.requeue([id], attempts={id: 1})

    assert again == ActionResult(0, 1, {"The job has changed since it was chosen.": 1})
    assert operations.prepare_action("requeue", [id], actor="ann", attempts={id: 1}).total == 0


def test_a_spread_spaces_the_jobs_evenly_in_the_order_of_their_ids():
    ids = [make_job("dead_lettered") for _ in range(5)]
    operations.requeue(DEAD, spread=timedelta(minutes=10))
    due = [monitor.get_job(id).due_at for id in ids]
    assert [(moment - due[0]) / timedelta(minutes=1) for moment in due] == [0, 2, 4, 6, 8]
    assert monitor.count_jobs(JobQuery(phase="due")) == 1
    assert monitor.list_audit()[0].detail == "Spread over 10 min."
