"""Nested batches, debounced jobs and jobs with deadlines, which an operator meddles with.

A name says where its job belongs: ``r7/2`` is a member of the batch ``r7``, ``r7/2+`` its
follow-up, and ``r7/2/0`` a member of the batch that it starts. A callback ends in ``!`` and a word.
"""

import time
from collections import defaultdict
from datetime import timedelta
from itertools import count, cycle

from django.db.models import F

from jobs import Batch, JobQuery, Permanent, db, monitor, operations
from jobs.models import Attempt, Job, StoredBatch
from jobs.store import prune
from tests.chaos.record import note_fact
from tests.chaos.workload import chaos_job

FATES = ("plain", "requeued", "edited", "cancelled", "erased", "expired")
MEMBERS, INNER_MEMBERS, DEBOUNCE_KEYS = 4, 2, 3
PAUSED_KEY = "paused"


@chaos_job("member", priority=2)
def member(context, name, *, follows=False, nests=False, dies=""):
    note_fact(context, "began", name)
    if follows:
        context.then(member.prepare(f"{name}+"))
    if nests:
        context.then(_batch(name, [member.prepare(f"{name}/{n}") for n in range(INNER_MEMBERS)]))
    time.sleep(0.01)
    if dies == "edited" or (dies == "requeued" and context.attempt == 1):
        raise Permanent
    note_fact(context, "done", name)


@chaos_job("debounced")
def debounced(context, key, version):
    note_fact(context, f"version-{key}", version)


@chaos_job("perishable", priority=2)
def perishable(context):
    time.sleep(0.01)


WIRE_NAMES = [each.wire_name for each in (member, debounced, perishable)]


def _batch(name, jobs):
    callbacks = {f"on_{word}": member.prepare(f"{name}!{word}") for word in ("success", "finish")}
    return Batch(name, jobs, **callbacks)


def _needed_by(name):
    inner = [f"/{n}" for n in range(INNER_MEMBERS)]
    outer = [f"/{n}" for n in range(MEMBERS)]
    outer += ["/0+", *(f"/1{each}" for each in (*inner, "!success", "!finish"))]
    return {name + each for each in (inner if "/" in name else outer)}


class SideWork:
    def __init__(self, record):
        self.fates, self._record = {}, record
        self._numbers, self._next_fate = count(), cycle(FATES).__next__
        self._versions, self._pauses, self._paused_at = {}, [], None

    def step(self):
        """Before each fault."""
        self.mend()
        prune._delete(Job.objects.filter(wire_name=member.wire_name, state="succeeded"))
        for _ in FATES:
            self._start_batch(f"r{next(self._numbers)}", self._next_fate())
            for key in range(DEBOUNCE_KEYS):
                self._versions[key] = version = next(self._numbers)
                debounced.using(debounce=key).enqueue(key, version)
            for seconds in (0.05, 0.5, 600):
                perishable.using(fair_key=PAUSED_KEY, expires=timedelta(seconds=seconds)).enqueue()
        if not self.resume():
            operations.pause_key(PAUSED_KEY)
            self._paused_at = db.now()

    def resume(self):
        if paused_at := self._paused_at:
            self._pauses.append((paused_at, db.now()))
            operations.resume_key(PAUSED_KEY)
            self._paused_at = None
        return paused_at

    def mend(self):
        """Returns whether any batch has yet to end."""
        is_running = StoredBatch.objects.filter(state="running").exists()
        dead = monitor.list_jobs(JobQuery(wire_name=member.wire_name, state="dead_lettered"))
        for job in dead:
            payload = monitor.get_sensitive_data(job.id).payload
            if payload["kwargs"].get("dies") == "edited":
                operations.requeue_edited(job.id, args=payload["args"], kwargs={})
            else:
                operations.requeue([job.id])
        return is_running or bool(dead)

    def _start_batch(self, name, fate):
        self.fates[name] = fate
        last = member.using(expires=timedelta(microseconds=1)) if fate == "expired" else member
        jobs = [
            member.prepare(f"{name}/0", follows=True),
            member.prepare(f"{name}/1", nests=True),
            member.prepare(f"{name}/2", dies=fate),
            last.using(run_after=timedelta(hours=fate == "erased")).prepare(f"{name}/3"),
        ]
        id = _batch(name, jobs).enqueue()
        if fate == "cancelled":
            operations.cancel_batch(id)
        elif fate == "erased":
            operations.erase(JobQuery(batch_id=id, phase="later"))

    def violations(self):
        jobs, done, versions = defaultdict(set), set(), defaultdict(list)
        for event, name, id in self._record.facts:
            if event == "began":
                jobs[name].add(id)
                batch, _, word = name.rpartition("!")
                if word == "success" and (missing := _needed_by(batch) - done):
                    yield f"batch {batch}: on_success began before {sorted(missing)} succeeded"
            elif event == "done":
                done.add(name)
            else:
                versions[int(event.removeprefix("version-"))].append((int(id), int(name)))
        yield from (f"{name}: ran as {len(ids)} jobs" for name, ids in jobs.items() if len(ids) > 1)
        for name, fate in self.fates.items():
            for word in ["finish", "success"][: 1 + (fate in FATES[:3])]:
                if f"{name}!{word}" not in done:
                    yield f"batch {name}, {fate}: on_{word} never ran"
        for name in StoredBatch.objects.filter(state="running").values_list("name", flat=True):
            yield f"batch {name}: stuck running"
        for key, last in self._versions.items():
            if max(versions[key], default=(0, None))[1] != last:
                yield f"debounce key {key}: its last job did not get the last arguments"
        attempts = Attempt.objects.filter(job__wire_name=perishable.wire_name)
        for attempt in attempts.filter(started_at__gt=F("job__deadline")):
            yield f"job {attempt.job_id}: started after its deadline"
        for pause in self._pauses:
            for attempt in attempts.filter(started_at__range=pause):
                yield f"job {attempt.job_id}: started while its key was paused"
        for job in Job.objects.filter(wire_name__in=WIRE_NAMES, finished_at=None):
            yield f"job {job.id}: stuck in the state {job.state}"
