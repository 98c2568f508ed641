"""Two databases that differ only in jobs outside the scope give a scoped user the same answers."""

import re
from datetime import timedelta
from random import Random

import pytest
from django.contrib.auth.models import User
from django.core.management.color import no_style
from django.urls import URLResolver, get_resolver
from django.utils import timezone

from jobs import Batch, JobQuery, db, monitor, operations
from jobs.db import sql
from jobs.index.maintenance import catch_up
from jobs.management.mcp_server import Tools
from jobs.models import Attempt, Job, Release, StoredSearch, Tag
from tests.dashboard.crawl import crawl, parameters_of, route_of
from tests.dashboard.pages import ADMIN
from tests.handlers.worker import echo
from tests.support.rows import make_job

STATES = ["scheduled", "running", "cancelled", *["succeeded"] * 3, *["dead_lettered"] * 3]
INSIDE, OUTSIDE = range(10**6, 10**6 + 60, 2), range(10**6 + 1, 10**6 + 63, 2)
FILTERS = ["", "tag.tenant=9", "tag.region=EU", "failed_since=-3h", f"ancestor_id={INSIDE[0]}"]
NEEDED = {"facets": "key=region", "breakdown": "by=tag.tenant", "compare": "old=v1&new=v2"}
# What differs between any two requests, or counts up with the database's own rows.
VOLATILE = re.compile(r'(csrfmiddlewaretoken" value="|/actions/)\w+')


def add_jobs(random, ids, tenants, words):
    choose = random.choice
    for id in ids:
        then, state = timezone.now() - timedelta(minutes=random.randrange(300)), choose(STATES)
        columns = {"enqueued_at": then, "due_at": then, "parent_id": choose([None, id - 1, id - 2])}
        if state in ("succeeded", "dead_lettered"):
            columns |= {"finished_at": then, "run_ms": id % 70, "release": choose(["v1", *words])}
        make_job(
            state,
            id=id,
            wire_name=choose(["report", *words]),
            queue=choose(["mail", *words]),
            fair_key=choose(words),
            labels=[choose(words)],
            tags=[*(("tenant", each) for each in choose(tenants)), ("region", choose(words))],
            error=f"{choose(words)} broke",
            **columns,
        )
    # PostgreSQL plans for the empty tables that the last test left, and then takes seconds.
    for model in (Job, Tag, Attempt):
        db.analyze(model._meta.db_table)


def templates(patterns=None, prefix="/"):
    for each in get_resolver().url_patterns if patterns is None else patterns:
        route = prefix + str(each.pattern)
        if isinstance(each, URLResolver):
            yield from templates(each.url_patterns, route)
        elif route.startswith("/ops/") and ("/api/" not in route or route.endswith("/")):
            yield route


def filled(template, ids, fingerprints):
    choices = {"<int:id>": ids, "<slug:fingerprint>": fingerprints, "<slug:name>": ACTIONS}
    for name, values in choices.items():
        if name in template:
            texts = (template.replace(name, str(value)) for value in values)
            return [url for text in texts for url in filled(text, ids, fingerprints)]
    return [template]


ACTIONS = ["requeue", "cancel", "erase", "run_now", "resolve"]


def changed_words(before, after):
    return sorted(set(before.split()) ^ set(after.split()))


class World:
    def __init__(self, seed, sign_in):
        self.random, self.reader = Random(seed), sign_in("of-1-2", *ADMIN)
        self.batch = Batch("run", [echo.using(tags={"tenant": "1"}).prepare()]).enqueue()
        add_jobs(self.random, INSIDE, ["1", "1", "2", "19"], ["eu", "v2"])
        self.fingerprints = [monitor.list_failures()[0].fingerprint]
        self.ids = [INSIDE[0], INSIDE[7], OUTSIDE[0], self.batch, self.batch + 1]

    def add_outside(self):
        add_jobs(self.random, OUTSIDE, ["9", "9", "8", ""], ["eu", "EU", "v2", "secret"])
        Job.objects.filter(id__in=OUTSIDE[:9]).update(batch_id=self.batch)
        Batch("secret", [echo.using(tags={"tenant": "9"}).prepare()]).enqueue()
        Release.objects.create(name="secret", started_at=timezone.now() - timedelta(hours=1))
        operations.mute_failure(self.fingerprints[0])
        operations.cancel(JobQuery(wire_name="secret", state="dead_lettered", queue="secret"))
        operations.prepare_action("erase", JobQuery(wire_name="secret"), actor="root")

    def urls(self):
        for template in templates():
            needed = NEEDED.get(template.rstrip("/").rpartition("/")[2], "")
            for url in filled(template, self.ids, self.fingerprints):
                for filter in FILTERS if url == template else [""]:
                    yield f"{url}?{'&'.join(each for each in (needed, filter) if each)}"

    def answers(self):
        # Crawling makes searches, whose ids show on pages.
        flush = db.connection().ops.sql_flush
        for statement in flush(no_style(), [StoredSearch._meta.db_table], reset_sequences=True):
            sql.execute(statement)

        def features(url):
            return [(route_of(url), name) for name in ("", *parameters_of(url))]

        found = {VOLATILE.sub("", p.url): p.html for p in crawl(self.reader, ["/ops/"], features)}
        for url in dict.fromkeys(url for url in self.urls() if not url.startswith("/ops/api/sch")):
            reply = self.reader.client.get(url)
            assert reply.status_code < 500, url
            found[url] = f"{reply.status_code} {reply.getvalue().decode()}"
        tools = Tools(User.objects.get().pk, errors=True)
        for tool in tools.describe():
            more = {"key": "tenant"} if tool.name == "get_facet" else {}
            for given in [{"id": id} for id in self.ids] if tool.name == "get_job" else [more]:
                found[f"{tool.name} {given}"] = tools.call(tool.name, given).content[0].text
        return {name: VOLATILE.sub("", text) for name, text in found.items()}

    def differences(self):
        before = self.answers()
        self.add_outside()
        catch_up()
        after = self.answers()
        assert sum(text.startswith("200") for text in before.values()) > 30
        names = (name for name in before | after if before.get(name) != after.get(name))
        return {name: changed_words(before.get(name, ""), after.get(name, "")) for name in names}


@pytest.mark.parametrize(
    ("seed", "has_index"),
    [
        (0, True),
        pytest.param(1, False, marks=pytest.mark.sqlite),
        *(pytest.param(n, n % 2, marks=pytest.mark.release) for n in range(2, 8)),
    ],
)
@pytest.mark.timeout(600)
def test_every_page_route_export_and_tool_answers_the_same(
    clock, sign_in, configure, seed, has_index
):
    configure(FACET_INDEX=bool(has_index))
    assert World(seed, sign_in).differences() == {}


@pytest.mark.database_independent
def test_a_planted_read_without_a_scope_is_found(clock, sign_in, monkeypatch):
    def count_all(query):
        with db.connection().cursor() as cursor:
            cursor.execute("SELECT count(*) FROM backwave_job")
            return cursor.fetchone()[0]

    monkeypatch.setattr(monitor, "count_jobs", count_all)
    monkeypatch.setattr(f"{__name__}.FILTERS", FILTERS[:1])
    assert "/ops/dead-letters/tally/?" in World(0, sign_in).differences()


@pytest.mark.smoke
def test_no_action_changes_a_job_outside(clock, sign_in):
    def outside():
        rows = (
            Job.objects.filter(id__in=OUTSIDE),
            *(m.objects.filter(job__in=OUTSIDE) for m in (Attempt, Tag)),
        )
        return [list(each.defer(None).order_by("id").values()) for each in rows]

    world = World(0, sign_in)
    world.add_outside()
    before, client = outside(), world.reader.client
    dead = Job.objects.filter(id__in=OUTSIDE, state="dead_lettered").first().id
    ticked = " ".join(f"{id}:1:dead_lettered:0" for id in OUTSIDE)
    for template in templates():
        for url in filled(template, [dead, world.batch, *range(1, 4)], world.fingerprints):
            if "/api/" in url:
                for body in ({}, {"ids": [*OUTSIDE]}, {"everything": True}):
                    assert client.post(url, body, "application/json").status_code < 500
            elif "log" not in url and "sign" not in url:
                page = world.reader.post(f"{url}?enqueued_since=-9d", {"job": ticked})
                if confirm := page.soup.select_one("form[action*='/confirm/']"):
                    count = page.soup.select_one("[name=count]") and str(len(INSIDE))
                    world.reader.post(confirm["action"], {"count": count or ""})
    assert outside() == before
    assert Job.objects.filter(id__in=INSIDE).count() < len(INSIDE) / 3, "the erasure ran"
