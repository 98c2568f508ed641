"""A large requeue and a full export through the real server, while someone else uses it.

Each runs at a tenth of its size first. Memory is flat if ten times the work needs no more of it.
"""

import http.client
import statistics
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from threading import Event
from urllib.parse import urlencode, urlsplit

import psutil
from django.conf import settings
from django.contrib.auth.models import User
from django.db import connection
from django.test import Client
from django.urls import reverse
from django.utils.crypto import get_random_string

from jobs import JobQuery, monitor, operations
from jobs.index import maintenance
from jobs.models import Job
from tests.support.waiting import free_port, wait_for


class Browser:
    def __init__(self, port):
        client = Client()
        client.force_login(User.objects.create_superuser("operator"))
        session, token = client.cookies[settings.SESSION_COOKIE_NAME].value, get_random_string(32)
        self.port = port
        self.headers = {
            "Cookie": f"{settings.SESSION_COOKIE_NAME}={session}; csrftoken={token}",
            "X-CSRFToken": token,
        }

    @contextmanager
    def open(self, method, path, status):
        with closing(http.client.HTTPConnection("127.0.0.1", self.port, timeout=120)) as server:
            server.request(method, path, headers=self.headers)
            response = server.getresponse()
            assert response.status == status, f"{path}: {response.status}"
            yield response

    def count_lines(self, path):
        with self.open("GET", path, 200) as response:
            return sum(chunk.count(b"\n") for chunk in iter(lambda: response.read(2**16), b""))

    def post(self, path):
        with self.open("POST", path, 302) as response:
            return urlsplit(response.headers["Location"]).path


def run(bench):
    with bench.database(jobs=bench.jobs) as database:
        sizes = {"Tenth": bench.jobs // 100, "Whole": bench.jobs // 10}
        _make_dead_letters(sizes)
        port = free_port()
        browser = Browser(port)
        server = database.processes.manage("serve", "--port", port)
        worker = database.processes.manage("backwave_worker", "--maintenance-only")
        wait_for(lambda: "Serving" in server.output and monitor.has_live_worker())
        children = [psutil.Process(child.pid) for child in (server, worker)]
        # The first run also warms up each of the server's threads.
        for _ in range(2):
            idle = _watch(browser, children, lambda: time.sleep(3))

        def requeue(error_type):
            prepare = reverse("backwave:prepare-all", args=["requeue"])
            page = browser.post(f"{prepare}?error_type={error_type}")
            following = browser.post(f"{page}confirm/")
            while following == page:
                following = browser.post(f"{page}advance/")
            bulk = operations.get_action(int(page.split("/")[-2]))
            assert (bulk.moved, bulk.skipped) == (sizes[error_type], 0)

        def export(**filters):
            rows = browser.count_lines(f"{reverse('backwave:export')}?{urlencode(filters)}") - 1
            assert rows == monitor.count_jobs(JobQuery(**filters))

        for work, count, tenth, whole in [
            ("Requeue", sizes["Whole"], lambda: requeue("Tenth"), lambda: requeue("Whole")),
            ("Export", bench.jobs, lambda: export(error_type="Whole"), export),
        ]:
            small, large = (_watch(browser, children, each) for each in (tenth, whole))
            name = f"{work} {count:,} jobs"
            bench.report(name, {"in": large["seconds"]}, "s")
            memory = {"at a tenth": small["memory"], "whole": large["memory"]}
            ratio = large["memory"] / small["memory"]
            bench.report(f"{name}: server and worker", memory, "MB", ratio=ratio, at_most=1.2)
            pages = {"idle": idle["median"], "median": large["median"], "worst": large["worst"]}
            ratio = large["median"] / idle["median"]
            bench.report(f"{name}: a list page meanwhile", pages, "ms", ratio=ratio)


def _make_dead_letters(sizes):
    for error_type, count in sizes.items():
        some = Job.objects.filter(state="succeeded").order_by("-id").values("id")[:count]
        Job.objects.filter(id__in=some).update(
            state="dead_lettered", error_type=error_type, budget=0
        )
    with connection.cursor() as cursor:
        cursor.execute("ANALYZE backwave_job")
    maintenance.catch_up()


def _watch(browser, children, work):
    """Do the work while loading pages and sampling memory. Any page that fails ends the run."""
    done = Event()

    def sample(measure, interval):
        values = [measure()]
        while not done.wait(interval):
            values.append(measure())
        return values

    def load_page():
        started = time.perf_counter()
        browser.count_lines(f"{reverse('backwave:jobs')}?queue=default")
        return (time.perf_counter() - started) * 1000

    def megabytes():
        return sum(child.memory_info().rss for child in children) / 2**20

    with ThreadPoolExecutor() as pool:
        pages, memory = pool.submit(sample, load_page, 0.2), pool.submit(sample, megabytes, 0.05)
        started = time.perf_counter()
        try:
            work()
        finally:
            done.set()
        return {
            "seconds": time.perf_counter() - started,
            "memory": max(memory.result()),
            "median": statistics.median(pages.result()),
            "worst": max(pages.result()),
        }
