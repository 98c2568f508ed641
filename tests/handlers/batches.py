"""Job types for the tests of batches and follow-ups."""

from jobs import Batch, Permanent, current_job, job
from tests.handlers.worker import at_once

ran = []


@job("b.step", takes_context=True, max_attempts=2, backoff=at_once)
def step(context, name, dies=0, fails=0, then=(), batch=None):
    """It dies in its first ``dies`` attempts. ``then`` and ``batch`` describe its follow-ups."""
    ran.append(name)
    context.then(*(step.prepare(**each) for each in then))
    if batch:
        context.then(make_batch(**batch))
    if context.attempt <= dies:
        raise Permanent
    if context.attempt <= fails:
        raise OSError
    return context.batch_id


def make_batch(name, jobs, tags=None, **callbacks):
    callbacks = {key: step.prepare(**each) for key, each in callbacks.items()}
    return Batch(name, (step.prepare(**each) for each in jobs), tags=tags, **callbacks)


@job("b.nests", max_attempts=1)
def nests():
    current_job().then(Batch("deeper", [nests.prepare()]))


@job("b.plain")
def enqueues_plainly():
    return step.enqueue("plain")


@job("b.many", max_attempts=1)
def many(count):
    current_job().then(step.prepare("first"), Batch("many", [step.prepare("x")] * (count - 1)))
