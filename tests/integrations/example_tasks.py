"""Tasks as a project writes them. No ``jobs`` module imports this one, so a worker must find it."""

import asyncio
import os
import signal
import sys
import time
from dataclasses import dataclass

import django
from django.contrib.auth.models import User
from django.dispatch import receiver

from jobs import Cancelled, Permanent, current_job

if django.VERSION >= (6, 0):
    from django.tasks import signals, task
else:
    from django_tasks import signals, task


@task
def add(a, b=0):
    return a + b


@task()
async def echo(value):
    await asyncio.sleep(0)
    current_job().add_label("async")
    return value


@task(takes_context=True)
def describe(context, alias=None):
    result = context.task_result
    return [result.id, result.status, result.kwargs, context.attempt]


@task(queue_name="reports", labels=["report", "billing"])
def report(fail=None):
    current_job().add_tag("band", "high")
    if fail:
        raise ValueError(fail)


@task
def unstorable(kind):
    return {"object": object(), "huge": "x" * 2_000_000}[kind]


@task
def die():
    os.kill(os.getpid(), signal.SIGKILL)


@task
def give_up():
    raise Cancelled


@task
def obey(output=None):
    """An operator's cancel arrives while it runs."""
    current_job().cancelled = True
    return output if current_job().cancelled else "no cancel came"


@task
def overlook():
    current_job().cancelled = True


@dataclass(frozen=True)
class FrozenError(Exception):
    code: int


@task
def freeze():
    raise FrozenError(7)


@task
def fork():
    if (child := os.fork()) == 0:
        sys.exit(3)
    return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])


@task(queue_name="reports")
def whereabouts():
    return [current_job().wire_name, current_job().queue]


@task
def find_user():
    User.objects.get(username="nobody")


@task(max_attempts=3, takes_context=True)
def flaky(context, failures):
    if failures is None:
        raise Permanent
    if context.attempt <= failures:
        raise ConnectionError(context.attempt)
    return context.attempt


@task(timeout=0.1)
def overrun(seconds):
    time.sleep(seconds)


# Long enough for a new executor on a busy machine to reach the function.
@task(timeout=3)
def hang():
    time.sleep(600)


@task(timeout=0.1)
async def wait_for_ever():
    await asyncio.Event().wait()


@receiver(signals.task_finished)
def tell_the_test(task_result, **kwargs):
    """A worker's output is all that a test can see of a signal in another process."""
    if task_result.task.name == "hang":
        print(f"finished {task_result.status}", flush=True)


def double(n):
    return 2 * n


doubling = task(double)
