"""Each Monitor function by example, with the index and without."""

import inspect
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest
from asgiref.sync import async_to_sync
from django.utils import timezone

from jobs import JobQuery, JobState, JobTag, JobTagPredicate, Outcome, TagFacet, monitor
from jobs.models import Job, Queue, Tag
from jobs.monitor import facets, listing, public
from jobs.monitor.values import BreakdownRow, FacetGroup
from tests.monitor.support import fold
from tests.support.rows import make_job, make_worker

pytestmark = pytest.mark.usefixtures("either_way")

HOUR = timedelta(hours=1)
DEAD = JobQuery(state=JobState.DEAD_LETTERED)


def having(*pairs):
    return JobQuery(tag_predicates=[JobTagPredicate(*pair) for pair in pairs])


def test_each_odd_text_finds_only_its_own_job():
    labels = ["red,blue", "red", "a+b", "r&d #1", "50%_off", "env=prod", "Cafe", "cafe", "café"]
    labels += ["請求", "v1.2", "v12", "<b>x</b>", "it's", '"', "\\", "%s", " ", "😀" * 500]
    pairs = [*((None, label) for label in labels), ("env", "prod"), ("😀" * 100, "😀" * 500)]
    ids = {pair: make_job(tags=[pair]) for pair in pairs}
    for _ in ("from the log", "from the bitmaps"):
        for pair, id in ids.items():
            assert [job.id for job in monitor.list_jobs(having(pair))] == [id]
            assert monitor.count_jobs(having(pair)) == 1
        assert monitor.get_tag_facet("") == [TagFacet(label, 1) for label in sorted(labels)]
        fold()


def test_a_job_with_two_values_of_a_key_is_listed_and_counted_once():
    id = make_job(tags=[("tenant", "42"), ("tenant", "43")])
    for query in (having(("tenant", "42"), ("tenant", "43")), having(("tenant", None))):
        assert [job.id for job in monitor.list_jobs(query)] == [id]
        assert monitor.count_jobs(query) == 1
    assert monitor.get_sidebar().groups[-1] == FacetGroup(
        "tag", "tenant", [TagFacet("42", 1), TagFacet("43", 1)], more=0, jobs=1
    )


@pytest.mark.parametrize(
    "query",
    [
        None,
        JobQuery(queue="default"),
        JobQuery(queue="default", wire_name="report"),
        having((None, "a")),
        having(("k", "v")),
        having(("k", None)),
    ],
)
def test_pages_follow_each_other(query, monkeypatch):
    ids = [make_job(labels=["a"], tags=[("k", "v"), ("k", "w")]) for _ in range(5)][::-1]

    def page(before):
        return [job.id for job in monitor.list_jobs(query, limit=2, before=before)]

    assert [page(None), page(ids[1]), page(ids[3]), page(ids[4])] == [
        ids[:2],
        ids[2:4],
        ids[4:],
        [],
    ]
    assert [page(-1), page(0), page(2**63 - 1), page(10**30)] == [[], [], ids[:2], ids[:2]]
    monkeypatch.setattr(listing, "MAX_LIMIT", 2)
    assert [job.id for job in monitor.iter_jobs(query)] == ids


def test_one_job_its_attempts_and_its_sensitive_data():
    id = make_job("dead_lettered", labels=["a"], kwargs={"token": "s3cret"}, error="s3cret too")
    job, (attempt,) = monitor.get_job(id), monitor.list_attempts(id)
    assert (job.state, job.error_type, job.attempts) == (DEAD.state, "TimeoutError", 1)
    assert job.tags == {JobTag.label("a")}
    stored = Job.objects.values("enqueued_at", "due_at", "finished_at", "retrying").get()
    assert repr({name: getattr(job, name) for name in stored}) == repr(stored)
    assert (attempt.number, attempt.outcome, attempt.warnings) == (1, Outcome.FAILED, ())
    data = monitor.get_sensitive_data(id)
    assert data.payload["kwargs"] == {"token": "s3cret"}
    assert [(error.attempt, error.message) for error in data.errors] == [(1, "s3cret too")]
    assert "s3cret" not in repr([job, attempt, data])
    assert monitor.get_jobs([id + 1, id, id, -1]) == [job]


def test_data_under_a_lost_key_is_reported_and_the_job_still_reads(configure):
    id = make_job("succeeded", output=1)
    configure(ENCRYPTION_KEYS=[])
    data = monitor.get_sensitive_data(id)
    assert (data.payload, data.output, len(data.unreadable)) == (None, None, 2)
    assert monitor.get_job(id).id == id


@pytest.mark.parametrize("id", [0, -1, 10**9, 10**30])
def test_an_id_that_no_job_has(id):
    assert monitor.get_job(id) is None
    assert monitor.get_sensitive_data(id) is None
    assert monitor.list_attempts(id) == []


def test_the_sidebar_says_what_it_cut(monkeypatch):
    monkeypatch.setattr(facets, "MAX_SIDEBAR_KEYS", 1)
    for tenant in "aabcd":
        make_job(tags={"tenant": tenant} | ({"region": "eu"} if tenant == "a" else {}))
    sidebar = monitor.get_sidebar(top=2)
    assert (sidebar.total, sidebar.more_keys) == (5, 1)
    top = [TagFacet("a", 2), TagFacet("b", 1)]
    assert sidebar.groups[-1] == FacetGroup("tag", "tenant", top, more=2, jobs=5)


def test_an_identifier_is_listed_only_for_few_jobs(monkeypatch):
    monkeypatch.setattr(facets, "ALWAYS_LISTED", 5)
    for number in range(12):
        make_job("succeeded" if number else "dead_lettered", tags={"order": f"A-{number}"})
    fold()
    assert monitor.get_sidebar().groups[-1] == FacetGroup("tag", "order", [], 0, 12, True)
    assert monitor.get_sidebar(DEAD).groups[-1].values == [TagFacet("A-0", 1)]


def test_an_identifier_that_is_quick_to_rank_shows_its_largest_values(monkeypatch):
    monkeypatch.setattr(facets, "ALWAYS_LISTED", 5)
    for customer in [*"abcdefg", "zed", "zed"]:
        make_job(tags={"customer": customer})
    fold()
    largest = [TagFacet("zed", 2), TagFacet("a", 1)]
    group = FacetGroup("tag", "customer", largest, 6, 9, identifier=True)
    assert monitor.get_sidebar(top=2).groups[-1] == group
    assert monitor.suggest_values("customer", "", limit=2) == largest
    assert monitor.suggest_values("customer", "ED") == largest[:1]


def test_many_values_over_a_sparse_scope(monkeypatch):
    """Enough of both for the counting that goes through the scope's complement."""
    monkeypatch.undo()
    model = Job.objects.values().get(id=make_job()) | {"id": None}
    jobs = Job.objects.bulk_create(
        Job(**model | {"queue": "mail" if number % 3 else "video"}) for number in range(900)
    )
    Tag.objects.bulk_create(Tag(job=j, key="tenant", value=str(n % 60)) for n, j in enumerate(jobs))
    expected = sorted(str(number) for number in range(60) if number % 3)
    found = monitor.get_tag_facet("tenant", JobQuery(queue="mail"))
    assert found == [TagFacet(value, 15) for value in expected]


def test_a_job_becomes_due_with_no_write(monkeypatch):
    due_at = timezone.now() + HOUR
    make_job(due_at=due_at)
    fold()
    for now, phase in [(due_at - timedelta.resolution, "later"), (due_at, "due")]:
        monkeypatch.setattr("jobs.db.reading.now", lambda now=now: now)
        assert monitor.get_field_facet("phase") == [TagFacet(phase, 1)]


def test_a_histogram_across_a_change_of_the_clocks():
    first = datetime(2025, 10, 26, 2, 30, tzinfo=ZoneInfo("Europe/Berlin"))
    edges = [first, first.replace(minute=10, fold=1), first.replace(fold=1)]
    for minutes in (-1, 0, 39, 40, 60):
        make_job("succeeded", finished_at=first.astimezone(UTC) + timedelta(minutes=minutes))
    counts = [bucket.counts for bucket in monitor.get_histogram("finished", edges)]
    assert counts == [{JobState.SUCCEEDED: 2}, {JobState.SUCCEEDED: 1}]


def test_one_snapshot_tells_apart_two_times_with_the_same_wall_clock():
    first = datetime(2025, 10, 26, 2, 30, tzinfo=ZoneInfo("Europe/Berlin"))
    make_job("succeeded", finished_at=first)
    with monitor.snapshot():
        queries = [JobQuery(finished_since=first.replace(fold=fold)) for fold in (0, 1)]
        assert [monitor.count_jobs(query) for query in queries] == [1, 0]


def test_a_breakdown_leads_with_dead_letters():
    for state, tenant in [("succeeded", "7")] * 3 + [("dead_lettered", "42"), ("succeeded", "42")]:
        make_job(state, tags={"tenant": tenant})
    rows = monitor.get_breakdown_page("tag", key="tenant", order="dead_letters").rows
    assert rows == [BreakdownRow("42", 2, 1, 1), BreakdownRow("7", 3, 3, 0)]
    assert [row.failure_rate for row in rows] == [0.5, 0]
    assert monitor.get_breakdown_page("tag", key="tenant", limit=0).rows == []


def test_queues():
    now = timezone.now()
    make_job(queue="mail", due_at=now - HOUR)
    make_job(queue="mail", due_at=now - 2 * HOUR, retrying=True)
    make_job(queue="mail", due_at=now + HOUR)
    make_job("running", queue="video")
    make_job("succeeded", queue="video")
    make_job("succeeded", queue="video", finished_at=now - HOUR)
    make_job(queue="celery", engine="celery", due_at=now - HOUR)
    Queue.objects.create(name="paused", paused_at=now)
    make_worker("a", ["video", "idle"])
    make_worker("gone", ["mail"], expires_in=-HOUR)
    make_worker("maintenance", concurrency=0)
    assert [
        (q.name, q.due, q.later, q.retrying, q.running, q.finished, q.workers, q.unserved)
        for q in monitor.list_queues()
    ] == [
        ("celery", 1, 0, 0, 0, 0, 0, False),
        ("idle", 0, 0, 0, 0, 0, 1, False),
        ("mail", 1, 1, 1, 0, 0, 0, True),
        ("paused", 0, 0, 0, 0, 0, 0, False),
        ("video", 0, 0, 0, 1, 1, 1, False),
    ]
    assert [(q.oldest_due_at, q.paused_at) for q in monitor.list_queues()[:4]] == [
        (now - HOUR, None),
        (None, None),
        (now - 2 * HOUR, None),
        (None, now),
    ]


def test_workers():
    make_worker("gone", expires_in=-HOUR)
    assert not monitor.has_live_worker()
    make_worker("host:1", ["mail"])
    running = make_job("running")
    make_job("succeeded")
    assert monitor.has_live_worker()
    (worker,) = monitor.list_workers()
    assert (worker.name, worker.queues, worker.running) == ("host:1", ["mail"], [running])


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: monitor.list_jobs(limit=1001), ValueError, "from 1 to 1,000"),
        (lambda: monitor.list_jobs(before="7"), TypeError, "integer, not str"),
        (lambda: monitor.count_jobs({"state": "running"}), TypeError, "JobQuery, not dict"),
        (lambda: monitor.get_job("7"), TypeError, "integer, not str"),
        (lambda: monitor.get_jobs(range(1001)), ValueError, "at most 1,000"),
        (lambda: monitor.get_tag_facet(None), TypeError, "must be a string"),
        (lambda: monitor.get_tag_facet("a\0"), ValueError, "NUL"),
        (lambda: monitor.get_tag_facet("a", limit=-1), ValueError, "not negative"),
        (lambda: monitor.get_field_facet("payload"), ValueError, "dimension must be"),
        (lambda: monitor.get_sidebar(top=-1), ValueError, "top must be"),
        (lambda: monitor.get_time_span("due"), ValueError, "field must be"),
        (lambda: monitor.get_histogram("finished", [datetime.min]), ValueError, "time zone"),  # noqa: DTZ901
        (
            lambda: monitor.get_histogram("finished", [timezone.now() + HOUR, timezone.now()]),
            ValueError,
            "must rise",
        ),
        (lambda: monitor.suggest_values("tenant", 42), TypeError, "must be a string"),
        (lambda: monitor.find_case_variants("a"), TypeError, "JobTagPredicate, not str"),
    ],
)
def test_bad_arguments_are_named(call, error, message):
    with pytest.raises(error, match=message):
        call()


def test_every_read_has_an_async_twin_that_gives_the_same():
    id = make_job("dead_lettered", labels=["A"], tags={"tenant": "42"})
    now = timezone.now()
    given = {
        "id": id,
        "ids": [id],
        "key": "tenant",
        "text": "",
        "dimension": "state",
        "field": "finished",
        "edges": [now - HOUR, now + HOUR],
        "predicate": JobTagPredicate.has_label("a"),
        "job_id": id,
        "task_id": "none",
        "fingerprint": "0" * 16,
    }
    twins = {name for name in public.__all__ if name.startswith("a")}
    without_twin = {"now", "scoped", "snapshot"}
    reads = {name for name in public.__all__ if name.islower()} - twins - without_twin
    assert twins == {f"a{name}" for name in reads}

    async def collect():
        return [job async for job in monitor.aiter_jobs(DEAD)]

    assert async_to_sync(collect)() == [monitor.get_job(id)]
    with monitor.snapshot():
        for name in reads - {"iter_jobs"}:
            read = getattr(monitor, name)
            parameters = inspect.signature(read).parameters.values()
            arguments = [given[p.name] for p in parameters if p.default is p.empty]
            assert async_to_sync(getattr(monitor, f"a{name}"))(*arguments) == read(*arguments)
