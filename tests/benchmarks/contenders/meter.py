"""What every contender shares: one command line, and one way to measure.

    install URL                    create the tables
    single URL COUNT               enqueue one at a time, and print jobs a second
    bulk URL COUNT                 enqueue in lists of 1,000, and print jobs a second
    trickle URL COUNT              enqueue now and then, each job with the time of its enqueue
    work URL COUNT [CONCURRENCY]   run jobs, and print a figure once that many have run

The variable WORK says what each job does:

    no-op   nothing; this is the default
    query   one ORM query
    wait    sleep for 5 ms
    async   await a sleep of 100 ms

With KEYS set, jobs take turns over that many keys, each of which runs one at a time.

Without a concurrency, a worker runs at its own default. Jobs are counted in the process that runs
the handlers, which is the worker's own or one forked child of it.

A contender runs in an environment of its own, so this needs only the standard library.
"""

import asyncio
import itertools
import os
import random
import statistics
import sys
import time

CHUNK = 1000
FIRST_JOB = "the first job ran"
SECONDS = {"wait": 0.005, "async": 0.1}
WORK = os.environ.get("WORK", "no-op")
KEYS = int(os.environ.get("KEYS", "0"))

next_key = itertools.cycle(range(KEYS)).__next__
_counter = itertools.count(1)
_goal = 0
_first = None
_waits = []


def work(sent=0):
    """The body of a plain handler."""
    _begin(sent)
    if WORK == "wait":
        time.sleep(SECONDS[WORK])
    elif WORK == "query":
        from django.contrib.auth.models import User

        User.objects.filter(pk=1).first()
    _end()


async def work_async(sent=0):
    _begin(sent)
    if WORK == "async":
        await asyncio.sleep(SECONDS[WORK])
    _end()


def _begin(sent):
    global _first
    now = time.monotonic()
    _first = _first or now
    if sent:
        _waits.append((now - sent) * 1000)


def _end():
    """The last job prints jobs a second, or the median wait in ms of those that were trickled."""
    count = next(_counter)
    if count == 1:
        print(FIRST_JOB, flush=True)
    if count == _goal:
        _print(statistics.median(_waits) if _waits else count / (time.monotonic() - _first))


def main(contender):
    global _goal
    command, url, *numbers = sys.argv[1:]
    count, *rest = map(int, numbers or [0])
    queue = contender(url)
    if command != "work":
        queue.connect()
    if command == "install":
        queue.install()
    elif command == "work":
        _goal = count
        queue.work(*rest)
    elif command == "trickle":
        for _ in range(count):
            time.sleep(random.uniform(0.02, 0.04))
            queue.enqueue(time.monotonic())
    else:
        start = time.perf_counter()
        if command == "single":
            for _ in range(count):
                queue.enqueue(0)
        else:
            for done in range(0, count, CHUNK):
                queue.enqueue_many(min(CHUNK, count - done))
        _print(count / (time.perf_counter() - start))


def _print(figure):
    # In one write, since a worker's log goes to the same file.
    os.write(sys.stdout.fileno(), f"\nfigure {figure}\n".encode())
