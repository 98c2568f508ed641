"""The Monitor in plain Python, and strategies for jobs and queries that often match each other."""

from collections import Counter
from datetime import UTC, datetime, timedelta
from itertools import pairwise
from operator import ge, lt

from hypothesis import strategies as st

from jobs import JobPhase, JobQuery, JobState, JobTag, JobTagPredicate, TagFacet, monitor
from jobs.models import Job, Tag
from jobs.monitor.trends import get_span_in_seconds
from jobs.monitor.values import BreakdownRow, FacetGroup, Sidebar

NOON = datetime(2020, 3, 4, 12, tzinfo=UTC)
KEYS = ["tenant", "Tenant", "order"]
VALUES = ["42", "7", "tenant", "Café", "café", "a,b", "50%_", "請求"]
QUEUES = ["default", "mail"]
DIMENSIONS = ["state", "phase", "queue", "wire_name", "error_type", "engine"]

times = st.one_of(
    st.builds(
        lambda seconds, micro: NOON + timedelta(seconds=seconds, microseconds=micro),
        st.sampled_from([-86400, -1, 0, 1, 2, 3600]),
        st.sampled_from([0, 1, 500_000, 999_999]),
    ),
    st.sampled_from([datetime(year, 1, 2, tzinfo=UTC) for year in (1, 1969, 2999, 9999)]),
)
tags = st.builds(JobTag, st.sampled_from([None, *KEYS]), st.sampled_from(VALUES))
predicates = tags.map(JobTagPredicate.has_tag) | st.sampled_from(KEYS).map(JobTagPredicate.has_key)
columns = {
    "state": st.sampled_from(JobState),
    "queue": st.sampled_from(QUEUES),
    "wire_name": st.sampled_from(["report", "monitor-scripted"]),
    "error_type": st.sampled_from([None, "ValueError", "KeyError"]),
    "engine": st.sampled_from(["backwave", "celery"]),
}
_conditions = columns | {
    "phase": st.sampled_from(JobPhase),
    "enqueued_since": times,
    "enqueued_until": times,
    "finished_since": times,
    "finished_until": times,
}
queries = st.builds(
    lambda given, required, excluded: JobQuery(
        **given, tag_predicates=required, excluded_tags=excluded
    ),
    st.lists(st.sampled_from(sorted(_conditions)), max_size=2, unique=True).flatmap(
        lambda names: st.fixed_dictionaries({name: _conditions[name] for name in names})
    ),
    st.lists(predicates, max_size=2),
    st.lists(predicates, max_size=2),
)
edge_lists = st.lists(times, min_size=2, max_size=4).map(sorted)


def stored_jobs():
    """Each job as a dict of its columns, with its ``phase`` and ``tags``. Newest first."""
    jobs = {row["id"]: row | {"tags": set()} for row in Job.objects.order_by("-id").values()}
    for job_id, key, value in Tag.objects.values_list("job_id", "key", "value"):
        jobs[job_id]["tags"].add(JobTag(key, value))
    now = monitor.now()
    for job in jobs.values():
        waiting = "retrying" if job["retrying"] else "due" if job["due_at"] <= now else "later"
        job["phase"] = waiting if job["state"] == "scheduled" else None
    return list(jobs.values())


def matches(job, query):
    for field in ("enqueued", "finished"):
        for end, holds in (("since", ge), ("until", lt)):
            time, bound = job[f"{field}_at"], getattr(query, f"{field}_{end}")
            if bound and not (time and holds(time, bound)):
                return False
    if any(predicate.matches(tag) for predicate in query.excluded_tags for tag in job["tags"]):
        return False
    return all(getattr(query, name) in (None, job[name]) for name in DIMENSIONS) and all(
        any(map(predicate.matches, job["tags"])) for predicate in query.tag_predicates
    )


def facet(values):
    counts = Counter(value for value in values if value is not None)
    return [TagFacet(v, counts[v]) for v in sorted(counts, key=lambda v: (-counts[v], v))]


def tag_facet(jobs, key):
    return facet(tag.value for job in jobs for tag in job["tags"] if tag.key == (key or None))


def key_facet(jobs):
    return facet(key for job in jobs for key in {tag.key for tag in job["tags"]})


def sidebar(jobs, query, top):
    def group(dimension, key, values, having=None):
        cut = len(values) if dimension in ("state", "phase", "engine") else top
        return FacetGroup(dimension, key, values[:cut], len(values[cut:]), having)

    groups = [
        *(group(name, None, facet(job[name] for job in jobs)) for name in DIMENSIONS),
        group("label", None, tag_facet(jobs, "")),
        *(
            group("tag", key.value, tag_facet(jobs, key.value), key.count)
            for key in key_facet(jobs)
        ),
    ]
    if not query.engine and len({job["engine"] for job in jobs}) < 2:
        groups = [group for group in groups if group.dimension != "engine"]
    return Sidebar(len(jobs), [group for group in groups if group.values])


def breakdown(jobs, dimension, key, order, search=""):
    def values(job):
        if dimension == "key":
            return {tag.key for tag in job["tags"]}
        if dimension in ("tag", "label"):
            return {tag.value for tag in job["tags"] if tag.key == key}
        return {job[dimension]}

    def having(value, state):
        return sum(value in values(job) and job["state"] == state for job in jobs)

    rows = [
        BreakdownRow(
            f.value, f.count, having(f.value, "succeeded"), having(f.value, "dead_lettered")
        )
        for f in facet(value for job in jobs for value in values(job))
        if search.casefold() in f.value.casefold()
    ]
    if order != "jobs":
        rows.sort(key=lambda row: -row.dead_lettered)
    if order == "failure_rate":
        rows.sort(key=lambda r: -r.failure_rate if r.succeeded + r.dead_lettered >= 2 else 0)
    return rows


def check_monitor(stored, query, edges):
    """Every read of the query equals the same question put to ``stored``."""
    jobs = [job for job in stored if matches(job, query)]
    ids = [job["id"] for job in jobs]
    listed = monitor.list_jobs(query, limit=1000)
    assert [(job.id, set(job.tags)) for job in listed] == [(j["id"], j["tags"]) for j in jobs]
    if stored:
        before = stored[len(stored) // 2]["id"]
        page = monitor.list_jobs(query, limit=2, before=before)
        assert [job.id for job in page] == [id for id in ids if id < before][:2]
    assert monitor.count_jobs(query) == len(jobs)
    assert monitor.get_sidebar(query, top=2) == sidebar(jobs, query, top=2)
    assert monitor.get_tag_facet("tenant", query) == tag_facet(jobs, "tenant")
    assert monitor.get_tag_facet("", query, limit=3) == tag_facet(jobs, "")[:3]
    for dimension, key, order, search, offset in [
        ("tag", "tenant", "dead_letters", "", 0),
        ("tag", "tenant", "failure_rate", "", 0),
        ("tag", "order", "failure_rate", "", 1),
        ("tag", "order", "jobs", "CAFÉ", 0),
        ("label", None, "dead_letters", "A", 1),
        ("key", None, "failure_rate", "ten", 0),
        ("queue", None, "jobs", "", 1),
    ]:
        rows = breakdown(jobs, dimension, key, order, search)
        page = monitor.get_breakdown_page(
            dimension,
            query,
            key=key,
            order=order,
            search=search,
            min_jobs=2,
            limit=2,
            offset=offset,
        )
        assert (page.rows, page.total) == (rows[offset : offset + 2], len(rows))
        assert all(row in rows and row not in page.rows for row in page.unranked)
    assert monitor.suggest_keys("", query) == key_facet(jobs)
    for field in ("enqueued", "finished"):
        timed = [(job[f"{field}_at"], job["state"]) for job in jobs if job[f"{field}_at"]]
        span = (min(timed)[0], max(timed)[0]) if timed else None
        assert monitor.get_time_span(field, query) == span
        whole = span and tuple(time.replace(microsecond=0) for time in span)
        assert get_span_in_seconds(field, query) == whole
        assert [bucket.counts for bucket in monitor.get_histogram(field, edges, query)] == [
            Counter(state for time, state in timed if since <= time < until)
            for since, until in pairwise(edges)
        ]
