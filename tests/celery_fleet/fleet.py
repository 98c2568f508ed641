"""A Redis on loopback and real Celery workers."""

import os
import shutil
import sys
from itertools import count

import celery
from redis import Redis, RedisError

from jobs import monitor
from tests.support.waiting import free_port, wait_for

# Under load a write may take any time, and these tests are not about that.
SETTINGS = {"CELERY_MAX_DELAY": 30, "CELERY_LEASE": 3, "INHERIT_KEYS": ["request"]}

IS_MATRIX = bool(os.environ.get("BACKWAVE_TEST_CELERY_MATRIX"))
# At a cold shutdown. Earlier versions just exit.
KILLS_GREENLETS = celery.VERSION >= (5, 5)
# Celery 5.3.0's command line crashes on this variable.
SKIP_CHECKS = {"CELERY_SKIP_CHECKS": "1"} if celery.VERSION >= (5, 4) else {}

_numbers = count(1)


def has_redis():
    return bool(shutil.which("redis-server"))


def start_redis(processes):
    """Returns the process and its URL."""
    port = free_port()
    options = ["--bind", "127.0.0.1", "--port", str(port), "--dir", str(processes.folder)]
    process = processes.start(["redis-server", *options, "--save", ""])
    url = f"redis://127.0.0.1:{port}/0"

    def answers():
        try:
            with Redis.from_url(url) as client:
                return client.ping()
        except RedisError:
            return False

    wait_for(answers, "Redis")
    return process, url


def start_worker(
    processes,
    queues,
    *options,
    app="tests.celery_fleet.worker",
    concurrency=2,
    pool="prefork",
    level="INFO",
    settings=None,
    **variables,
):
    command = [sys.executable, "-m", "celery", "-A", app, "worker", "--pool", pool]
    command += ["--queues", queues, "--concurrency", str(concurrency)]
    command += ["--hostname", f"w{next(_numbers)}@test", "--loglevel", level]
    command += ["--without-mingle", "--without-gossip", "--without-heartbeat", *options]
    # Celery refuses to accept pickles as root, which a container's only user may be.
    variables |= {"C_FORCE_ROOT": "1", **SKIP_CHECKS}
    return processes.start(command, settings=SETTINGS | (settings or {}), **variables)


def wait_until_ready(worker):
    wait_for(lambda: " ready." in worker.output or worker.poll() is not None, "the worker")
    assert worker.poll() is None, worker.output
    return worker


def job_of(result, state, attempts=None):
    """Wait until the job of a result, or of a Celery id, is in ``state``."""
    task_id = getattr(result, "id", result)

    def reached():
        id = monitor.find_job_id(task_id)
        job = id and monitor.get_job(id)
        return job and job.state == state and attempts in (None, job.attempts) and job

    return wait_for(reached, f"task {task_id} to be {state}")


def history(job):
    """The outcome and error type of each attempt."""
    return [(attempt.outcome, attempt.error_type) for attempt in monitor.list_attempts(job.id)]


def wait_for_history(job, *expected):
    """The end of a run can be written just after the start of the next."""
    wait_for(lambda: history(job) == list(expected), f"the history {expected}")


def tag_texts(job):
    return {f"{tag.key}={tag.value}" if tag.key else tag.value for tag in job.tags}


def output_of(job):
    return monitor.get_sensitive_data(job.id).output
