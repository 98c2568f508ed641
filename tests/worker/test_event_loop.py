"""Async handlers share one event loop in each executor."""

import resource
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from jobs import enqueue_many, monitor
from jobs.models import Job, Tag
from tests.handlers import pace
from tests.support.waiting import wait_for

pytestmark = pytest.mark.slow


class KeptAlive(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_GET(self):
        self.send_response(200)
        self.send_header("Content-Length", "0")
        self.end_headers()


def outputs(ids):
    wait_for(lambda: not Job.objects.filter(finished_at=None).exists(), "the jobs")
    assert {*Job.objects.values_list("state", flat=True)} == {"succeeded"}
    return [monitor.get_sensitive_data(id).output for id in ids]


def test_a_module_level_http_client_serves_every_job(start_worker):
    with ThreadingHTTPServer(("127.0.0.1", 0), KeptAlive) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}/"
        ids = enqueue_many(pace.fetches.prepare(url) for _ in range(20))
        start_worker("--concurrency=3", "--burst").wait(60)
        server.shutdown()
    assert outputs(ids) == [200] * 20


def test_500_at_once_need_few_threads_and_files_and_keep_their_own_tags(start_worker):
    ids = enqueue_many(pace.gathers.prepare(500) for _ in range(500))
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (1024, limits[1]))
    try:
        start_worker("--concurrency=500")
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)
    outputs(ids[:1])
    assert {*Tag.objects.values_list("job", "value")} == {(id, str(id)) for id in ids}
    later = enqueue_many(pace.queries.prepare() for _ in range(50))
    assert outputs(later) == [0] * 50


def test_a_blocked_loop_is_named_and_costs_its_neighbours_nothing(start_worker, notes):
    worker = start_worker("--concurrency=4")
    ids = [pace.waits.enqueue("neighbour")]
    notes.pid("neighbour")
    ids.append(pace.blocks.enqueue("gate"))
    wait_for(lambda: "p.blocks" in worker.output, "the log to name the handler")
    notes.open("gate")
    assert outputs(ids) == [None, None]
