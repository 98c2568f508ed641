"""An ordinary Celery app. Its broker and its Redis backend come from the environment."""

import logging
import os
import signal
import time
from functools import cache

from celery import Celery, Task
from celery.exceptions import Ignore, Reject
from kombu import Exchange, Queue
from redis import Redis

from jobs import Cancelled, Snooze, current_job

app = Celery("fleet", broker="memory://", set_as_current=False)
app.conf.update(
    accept_content=["json", "pickle"],
    task_ignore_result=True,
    task_queues=[
        Queue("celery"),
        Queue("mail", Exchange("mail"), "mail"),
        Queue("video", Exchange("media", "topic"), "video.hd"),
    ],
    worker_lost_wait=0.2,
    worker_proc_alive_timeout=60,
)
if os.environ.get("FLEET_QUORUM_QUEUE"):
    quorum = {"x-queue-type": "quorum"}
    app.conf.task_queues = [
        Queue("slow", Exchange("work", "topic"), "to.slow", queue_arguments=quorum)
    ]
    app.conf.task_default_queue = "slow"
    app.conf.broker_transport_options = {"confirm_publish": True}


@cache
def redis(url):
    return Redis.from_url(url)


def board():
    """Where tests and tasks leave each other notes."""
    return redis(app.conf.result_backend)


def first_time(name):
    return board().incr(f"runs:{name}") == 1


@app.task(labels=["math"], ignore_result=False)
def add(x, y):
    return x + y


@app.task(ignore_result=False)
def total(numbers):
    return sum(numbers)


@app.task(labels=["billing", "report"])
def report(tenant):
    job = current_job()
    job.add_tag("amount-band", "high")
    job.add_tag("tenant", 42)
    return {"job": job.job_id, "attempt": job.attempt, "tags": len(job.tags)}


@app.task(bind=True, max_retries=2)
def flaky(self, failures, countdown=0, headers=None):
    current_job().add_tag("try", str(self.request.retries))
    if self.request.retries < failures:
        options = {"headers": headers} if headers else {}
        raise self.retry(exc=ConnectionError("Not yet."), countdown=countdown, **options)
    return len(current_job().tags)


@app.task(bind=True, autoretry_for=[KeyError], max_retries=1, default_retry_delay=0)
def fragile(self, value, *rest, **more):
    """Fails until it is mended."""
    current_job().add_label("tried")
    if not board().exists("mended"):
        raise KeyError(f"secret {value}")
    info = self.request.delivery_info
    board().set("delivery", repr((info["routing_key"], info["priority"], self.request.retries)))
    board().set("arguments", repr((value, rest, more, getattr(self.request, "trace", None))))
    return value


@app.task(ignore_result=False)
def fail(*args):
    raise ValueError("secret reason")


def die_once(name):
    if first_time(name):
        os.kill(os.getpid(), signal.SIGKILL)
    return "survived"


die = app.task(name="die")(die_once)
die_redelivered = app.task(name="die-redelivered", acks_late=True, reject_on_worker_lost=True)(
    die_once
)
die_retried = app.task(name="die-retried", retry_on_worker_lost=True, default_retry_delay=0)(
    die_once
)


@app.task(acks_late=True)
def reject(name, requeue):
    if first_time(name):
        raise Reject(OSError("The disk is full."), requeue=requeue)


def hold_until_opened(name):
    while not (board().exists(f"open:{name}") or current_job().cancelled):
        time.sleep(0.05)
    return current_job().cancelled


hold = app.task(name="hold")(hold_until_opened)
hold_late = app.task(name="hold-late", acks_late=True)(hold_until_opened)


def sleep_for_long():
    print("Asleep.")
    time.sleep(600)


sleeps = app.task(name="sleeps")(sleep_for_long)
sleeps_late = app.task(name="sleeps-late", acks_late=True)(sleep_for_long)


@app.task(bind=True)
def replaced(self, x):
    raise self.replace(add.s(x, 1) | add.s(10))


@app.task
def spawn():
    return add.delay(1, 1).id


@app.task
def spawn_job():
    from tests.handlers.worker import echo

    return echo.enqueue()


@app.task(autoretry_for=[KeyError], max_retries=1, default_retry_delay=0)
def narrate(name, missing=None):
    logging.getLogger("shop").warning("Reading %s", name)
    current_job().progress(1, 2)
    if missing == "card":
        return {}["card"]
    if missing == "address":
        return {}["address"]
    hold_until_opened(name)
    logging.getLogger("shop").warning("Done")
    current_job().progress(2, 2)
    return None


@app.task(labels=["counted"])
def count(name):
    current_job().add_label("processed")
    board().incr(f"runs:{name}")


# Such a task always waits for the record of its start.
count_carefully = app.task(name="count-carefully", labels=["counted"], reject_on_worker_lost=True)(
    count.run
)


@app.task(bind=True)
def store_and_ignore(self, state, meta=None):
    if meta == "exception":
        self.backend.mark_as_failure(self.request.id, OSError("The disk is full."))
    else:
        self.update_state(state=state, meta=meta)
    raise Ignore


@app.task(labels=["seen"])
def note_tags(*args, name):
    texts = [f"{tag.key}={tag.value}" if tag.key else tag.value for tag in current_job().tags]
    board().rpush(f"tags:{name}", " ".join(texts))


def obey(way):
    """Ends as cancelled in the given way. Some ways first wait for an operator's cancel."""
    job = current_job()
    job.add_tag("where", f"{job.wire_name} on {job.queue}")
    if way == "raise":
        raise Cancelled
    if way == "group":
        raise BaseExceptionGroup("A task group's.", [Cancelled()])
    if way == "call":
        quits("raise")
        return "carried on"
    while way == "check":
        job.raise_if_cancelled()
        time.sleep(0.05)
    while not job.cancelled:
        time.sleep(0.05)
    return None


class RetryingBase(Task):
    def __call__(self, *args, **kwargs):
        try:
            return super().__call__(*args, **kwargs)
        except Exception as error:
            raise self.retry(exc=error, countdown=0) from None


class RefusingBase(Task):
    def before_start(self, task_id, args, kwargs):
        obey(*args)


quits, *other_quitters = (
    app.task(name=name, acks_late=True, ignore_result=False, default_retry_delay=0, **options)(obey)
    for name, options in {
        "quits": {"autoretry_for": [Exception], "acks_on_failure_or_timeout": False},
        "quits-retrying-all": {"autoretry_for": [BaseException]},
        "quits-with-a-base": {"base": RetryingBase},
        "quits-before-start": {"base": RefusingBase},
    }.items()
)


@app.task(throws=(LookupError,))
def sold_out():
    raise KeyError("A-1")


@app.task
def snoozes():
    raise Snooze(5)
