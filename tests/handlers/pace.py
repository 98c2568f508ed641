"""Job types for the tests of the shared event loop and of claiming ahead."""

import asyncio
import os
import threading
import time

import httpx
from django.contrib.auth.models import Group

from jobs import job
from tests.handlers.worker import note, wait_at_gate

client = httpx.AsyncClient(trust_env=False)
_waiting = []
_lock, _running = threading.Lock(), set()


@job("p.fetches", max_attempts=1)
async def fetches(url):
    return (await client.get(url)).status_code


@job("p.gathers", max_attempts=1, takes_context=True)
async def gathers(context, count):
    """It ends once that many run at once, and says how many threads they needed."""
    _waiting.append(context.job_id)
    context.add_tag("own", str(context.job_id))
    while len(_waiting) < count:
        await asyncio.sleep(0.05)
    return threading.active_count()


@job("p.queries", max_attempts=1)
async def queries():
    return await Group.objects.acount()


@job("p.blocks", takes_context=True, max_attempts=1)
async def blocks(context, gate):
    wait_at_gate(context, gate)


@job("p.waits", timeout=1, max_attempts=1)
async def waits(gate):
    note(f"{gate} 1 {os.getpid()}")
    for _ in range(30):
        await asyncio.sleep(0.01)


@job("p.quick", takes_context=True)
def quick(context, gate=None, seconds=0):
    """It returns how many of its type were running as it began."""
    with _lock:
        _running.add(context.job_id)
        together = len(_running)
    try:
        if gate:
            wait_at_gate(context, gate)
        time.sleep(seconds)
    finally:
        _running.discard(context.job_id)
    return together
