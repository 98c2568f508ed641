"""Job types that log, report progress and enqueue others."""

import asyncio
import logging
import os
import signal

from asgiref.sync import sync_to_async
from django.contrib.auth.models import Group
from django.db import transaction

from jobs import enqueue_many, job
from tests.handlers.worker import at_once, echo, wait_at_gate

logger = logging.getLogger("shop.evidence")
logger.setLevel(logging.INFO)


@job("e.talk", max_attempts=2, backoff=at_once, takes_context=True)
def talk(context, text, lines=1, fail=True, gate=None):
    logger.info("%s begins attempt %s", text, context.attempt)
    if gate:
        wait_at_gate(context, gate)
    for number in range(lines):
        logger.info("%s line %s", text, number)
    if fail:
        raise KeyError(text)


@job("e.talk-async", max_attempts=1)
async def talk_async(text):
    async def speak():
        logger.info("%s in a task", text)

    await asyncio.create_task(speak())
    await sync_to_async(logger.info)("%s on a thread", text)
    raise KeyError(text)


@job("e.last-words", max_attempts=1, isolated=True, takes_context=True)
def last_words(context):
    context.progress(3, 9)
    logger.warning("About to die")
    os.kill(os.getpid(), signal.SIGKILL)


@job("e.hang", max_attempts=1, timeout=0.3, takes_context=True)
def hang(context):
    logger.warning("About to hang")
    wait_at_gate(context, "never")


@job("e.call", max_attempts=1, takes_context=True)
def call(context):
    """Runs what a test in this process has put in ``STEPS``, and fails."""
    while STEPS:
        STEPS.pop(0)(context)
    raise KeyError


STEPS = []


@job("e.import", takes_context=True)
def import_rows(context, rows, atomic=False):
    with transaction.atomic() if atomic else transaction.mark_for_rollback_on_error():
        Group.objects.create(name="imported")
        for done in range(rows // 2):
            context.progress(done + 1, rows)
        wait_at_gate(context, "half")
        for done in range(rows // 2, rows):
            context.progress(done + 1, rows)


@job("e.fan-out")
def fan_out(count):
    return [echo.enqueue(), *enqueue_many(echo.prepare(number) for number in range(count))]


@job("e.fan-out-async")
async def fan_out_async():
    return await echo.aenqueue()
