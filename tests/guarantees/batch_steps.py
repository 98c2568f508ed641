"""The walk's steps for batches and follow-ups."""

from collections import Counter

import jobs
from jobs import monitor, operations
from jobs.store.settling import Sweep
from tests.guarantees.batches import Batch
from tests.guarantees.handlers import TYPES
from tests.guarantees.model import MINUTE, UNFINISHED, Job

STEPS = {"enqueue_batch": 3, "erase": 1, "cancel_batch": 1, "continue_batch": 2}


class BatchSteps:
    def __init__(self):
        self.roots, self.unnumbered, self.batch_ids = [], [], {}

    def enqueue_batch(self):
        batch, real = self._plan_batch(None)
        real.enqueue()
        self.roots.append(batch)
        self._add_members(batch)

    def plan_follow_ups(self, parent):
        """Pairs of the model's and the real one."""
        plans = self.random.choices([None, self._plan_job, self._plan_batch], [6, 2, 2], k=1)
        return [plan(parent.fair_key) for plan in plans if plan and parent.kind != "tick"]

    def add_follow_ups(self, parent, planned):
        around = parent.batch
        is_cancelled = bool(around and around.is_cancelled and parent.role != "on_finish")
        for each, _ in planned:
            each.role = parent.role
            if isinstance(each, Job):
                self._add(each, around, is_cancelled)
            else:
                each.is_cancelled = is_cancelled
                (around.inner if around else self.roots).append(each)
                self._add_members(each)
                self.seen["inner batch"] += bool(around)

    def erase(self):
        members = [job for job in self.model.jobs.values() if job.batch and job.state != "running"]
        if job := self.random.choice(members or [None]):
            assert operations.erase([job.id]).moved == 1
            del self.model.jobs[job.id]
            job.state = "succeeded" if job.state == "succeeded" else "cancelled"
            self.seen["erased"] += 1

    def cancel_batch(self):
        if batch := self._pick_batch("running", "failed"):
            moved = operations.cancel_batch(self.batch_ids[batch.name]).moved
            for each in batch.within(with_clean_up=False):
                each.is_cancelled = True
                unfinished = [job for job in each.jobs if job.state in UNFINISHED]
                moved -= sum(self.model.cancel(j) for j in unfinished if j.role != "on_finish")
            assert moved == 0
            self.seen["batch cancelled"] += 1

    def continue_batch(self):
        if (batch := self._pick_batch("failed", "cancelled")) and "on_success" in batch.waiting:
            operations.continue_batch(self.batch_ids[batch.name])
            batch.is_cancelled = False
            self._fire_callback(batch, "on_success")
            self.seen["batch continued"] += 1

    def settle(self):
        """After each step: enqueue what is due, learn the new ids, and compare the batches."""
        Sweep().whole()
        for batch in self._batches():
            for name in batch.due():
                self._fire_callback(batch, name)
                self.seen[name] += 1
        if self.unnumbered:
            new = [job.id for job in monitor.iter_jobs() if job.id not in self.model.jobs]
            ids = {monitor.get_sensitive_data(id).payload["args"][0]: id for id in new}
            assert len(new) == len(self.unnumbered), "A follow-up or a callback came twice."
            for job in self.unnumbered:
                job.id = ids[job.args[0]]
                self.model.add(job)
            self.unnumbered.clear()
        real = monitor.list_batches(limit=1000)
        self.batch_ids = {batch.name: batch.id for batch in real}
        assert {batch.name: (batch.state, batch.counts) for batch in real} == {
            batch.name: (batch.state(), Counter(job.state for job in batch.stored(self.model)))
            for batch in self._batches()
        }

    def _batches(self):
        return [batch for root in self.roots for batch in root.within() if batch.stored(self.model)]

    def _pick_batch(self, *states):
        return self.random.choice([b for b in self._batches() if b.state() in states] or [None])

    def _plan_job(self, fair_key):
        choose = self.random.choice
        kind, queue = choose(["plain", "plain", "limited"]), choose("ab")
        args, expires = [next(self.works), choose([1, 2]), 0], choose([None, None, 6 * MINUTE])
        job = Job(None, kind, queue, args, None, None, fair_key=fair_key, deadline=expires)
        job.priority = 1
        return job, TYPES[kind].using(queue=queue, expires=expires, priority=1).prepare(*args)

    def _plan_batch(self, fair_key):
        members = [self._plan_job(fair_key) for _ in range(self.random.choice([1, 1, 2]))]
        names = self.random.choice([["on_success"], ["on_success", "on_finish"], []])
        callbacks = {name: self._plan_job(fair_key) for name in names}
        batch = Batch(f"batch {next(self.works)}", {n: job for n, (job, _) in callbacks.items()})
        batch.planned = [job for job, _ in members]
        real = {name: prepared for name, (_, prepared) in callbacks.items()}
        return batch, jobs.Batch(batch.name, [prepared for _, prepared in members], **real)

    def _add_members(self, batch):
        for job in batch.planned:
            self._add(job, batch, batch.is_cancelled)

    def _fire_callback(self, batch, name):
        (job := batch.waiting.pop(name)).role = name
        self._add(job, batch, is_cancelled=False)

    def _add(self, job, batch, is_cancelled):
        job.batch, job.enqueued_at, job.due_at = batch, self.model.now, self.model.now
        job.deadline = job.deadline and job.due_at + job.deadline
        if is_cancelled:
            self.model.cancel(job)
        if batch:
            batch.jobs.append(job)
        self.unnumbered.append(job)
