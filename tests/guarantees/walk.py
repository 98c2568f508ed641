"""Random steps, each done to the store and to the model."""

from collections import Counter
from dataclasses import replace
from datetime import timedelta
from itertools import count
from random import Random

from jobs import JobContext, JobQuery, JobState, db, monitor, operations, schedule
from jobs.client import registry
from jobs.codec.frames import Trace
from jobs.core import lifecycle
from jobs.limits.limiter import Limiter
from jobs.limits.sweep import Sweep
from jobs.models import Attempt
from jobs.schedules.adopting import adopt
from jobs.schedules.firing import fire_due
from jobs.store import get_store
from jobs.store.attempts import claim_jobs, finish_attempts
from jobs.store.claim import ClaimRequest
from jobs.store.clock import undo_future_times
from jobs.store.expiry import expire_jobs
from jobs.store.prune import prune
from jobs.store.recover import find_lost
from jobs.store.results import Heartbeat
from jobs.worker.dispatcher.assignment import Assignment
from jobs.worker.executor.attempt import RunningAttempt
from jobs.worker.executor.timeouts import StallMeter
from tests.guarantees import batch_steps
from tests.guarantees.handlers import TYPES
from tests.guarantees.model import MINUTE, UNFINISHED, Job, Model

QUEUES, WORKERS = ("a", "b"), ("one", "two")
PAUSES = [("queue", "a"), ("queue", "b"), ("type", "g.limited"), ("key", "f")]
LEASE = 10**6
SCHEDULE = "g.minutely"
ENDINGS = {
    **{"succeeded": 4, "failed": 3, "permanent": 4},
    **{"snoozed": 1, "cancelled": 1, "timed_out": 1, "released": 1},
}
STEPS = {
    **{"enqueue": 8, "claim": 28, "end": 26, "lose_worker": 1, "write_stale": 1},
    **{"cancel": 4, "requeue": 6, "requeue_all": 1, "run_now": 2, "edit": 4, "prune": 1},
    **{"expire": 2, "pause": 1, "resume": 3, "wait": 5, "tick": 6, "wrong_clock": 1},
    **batch_steps.STEPS,
}


class Walk(batch_steps.BatchSteps):
    def __init__(self, seed, clock):
        super().__init__()
        self.random, self.clock = Random(seed), clock
        self.model = Model(db.now())
        self.works = count(1)
        self.claims, self.stale = {}, []
        self.seen = Counter()
        schedule(SCHEDULE, "* * * * *", TYPES["tick"].using(queue="a"), args=[0, 0, 0])
        adopt("one", needs_heartbeat=False)
        self.next_tick = self._next_minute()

    def go(self, steps):
        for name in self.random.choices([*STEPS], [*STEPS.values()], k=steps):
            print(self.model.now.time(), name)
            getattr(self, name)()
            self.settle()
            self.compare()

    def compare(self):
        stored = {job.id: job for job in monitor.iter_jobs()}
        assert stored.keys() == self.model.jobs.keys(), "A job was lost, or made up."
        outcomes = {id: [] for id in stored}
        for id, outcome in Attempt.objects.order_by("number").values_list("job", "outcome"):
            outcomes[id].append(outcome)
        for id, job in self.model.jobs.items():
            real = stored[id]
            tags = {(tag.key, tag.value) for tag in real.tags}
            assert (real.state, real.budget, real.due_at, outcomes[id], tags) == (
                (job.state, job.budget, job.due_at, job.outcomes, job.tags)
            ), job
            assert (real.finished_at, real.cancel_requested) == (job.finished_at, job.asked_to_stop)
        states = {facet.value: facet.count for facet in monitor.get_field_facet("state")}
        assert states == Counter(job.state for job in self.model.jobs.values())

    def enqueue(self):
        choose, now = self.random.choice, self.model.now
        kind, queue = choose(["plain", "plain", "limited", "limited", "rated"]), choose(QUEUES)
        delay, key = timedelta(seconds=choose([0, 0, 0, 30])), choose([None, None, "x", "y"])
        window = choose([None, 2 * MINUTE]) if key == "y" else None
        args, tenant = [next(self.works), choose([1, 2]), 0], choose("123")
        options = {"queue": queue, "run_after": delay, "tags": {"tenant": tenant}}
        order = {"priority": choose([0, 0, 0, 1]), "fair_key": choose([None, None, "f", "g"])}
        expires, debounce = (
            choose([None, None, MINUTE, 6 * MINUTE]),
            not key and choose([None, "d"]),
        )
        options |= {**order, "expires": expires, "debounce": debounce or None}
        if key:
            # Each key has one window, since the longer of two would count.
            key = f"{key}{bool(window)}"
            options |= {"unique": key, "unique_for": window}
        id, unique = TYPES[kind].using(**options).enqueue(*args), key and (kind, key)
        if holder := unique and self.model.holder(unique):
            assert id == holder, "A unique key gave two jobs."
            self.seen["duplicate"] += 1
            return
        job = Job(id, kind, queue, args, now, now + delay, unique, {("tenant", tenant)}, **order)
        job.deadline, job.debounce = expires and job.due_at + expires, debounce and (kind, debounce)
        if first := job.debounce and self.model.joinable(job.debounce):
            assert id == first.id, "An enqueue did not join the job that waits."
            first.args, first.due_at, first.deadline = args, job.due_at, job.deadline
            first.tags |= job.tags
            self.seen["joined"] += 1
        else:
            self.model.add(job, window or timedelta(0))

    def claim(self):
        worker = self.random.choice(WORKERS)
        running = Counter(claim.fair_key for name, claim in self.claims.values() if name == worker)
        expected, limiter = self.model.may_be_next(running), Limiter(worker, LEASE)
        request = ClaimRequest(worker, (), 1, LEASE, limited_types=limiter.types, running=running)
        # A pause may move a key's free job aside, or end and put one back.
        claim_jobs(replace(request, limited_types=[each.wire_name for each in TYPES.values()]))
        while Sweep(()).free():
            pass
        while True:
            claimed = claim_jobs(request)
            claims = limiter.run(claimed.candidates)[0] if claimed.candidates else claimed.claims
            if claims or not claimed.candidates:
                break
            self.seen["held"] += 1
        assert claims[0].job_id in expected if claims else not expected
        for claim in claims:
            self.model.start(self.model.jobs[claim.job_id])
            self.claims[claim.job_id] = worker, claim

    def expire(self):
        ended = expire_jobs()
        assert ended.keys() == {job.id for job in self.model.expire()}
        self.seen.update(f"expired as {state}" for state in ended.values())

    def end(self):
        if job := self._pick("running"):
            [ending] = self.random.choices([*ENDINGS], [*ENDINGS.values()])
            planned = self.plan_follow_ups(job)
            follow_ups = [real for _, real in planned]
            result = self._result(job, self.claims.pop(job.id)[1], ending, follow_ups)
            assert finish_attempts([result])
            self.stale.append(result)
            self.model.end(job, ending)
            job.tags |= {(tag.key, tag.value) for tag in result.tags}
            self.add_follow_ups(job, planned if ending == "succeeded" else [])
            self.seen[ending] += 1

    def lose_worker(self):
        worker = self.random.choice(WORKERS)
        held = {id: claim for id, (name, claim) in self.claims.items() if name == worker}
        get_store().renew(Heartbeat(worker, (), 1, -1, {"schedules": [SCHEDULE]}))
        finish_attempts(find_lost())
        for id, claim in held.items():
            self.stale.append(self._result(job := self.model.jobs[id], claim, "succeeded"))
            self.model.end(job, "lost", costs=len(held) == 1)
            del self.claims[id]
            self.seen["lost"] += 1

    def write_stale(self):
        if self.stale:
            assert not finish_attempts([self.random.choice(self.stale)])

    def cancel(self):
        if job := self._pick():
            assert operations.cancel([job.id]).moved == self.model.cancel(job)

    def requeue(self):
        if job := self._pick("dead_lettered", "cancelled", *[self.random.choice([*JobState])]):
            moved = operations.requeue([job.id]).moved
            self._check_that_nothing_overlaps()
            assert moved == self.model.requeue(job)
            self.seen["requeued" if moved else "refused"] += 1

    def requeue_all(self):
        moved = operations.requeue(JobQuery(state="dead_lettered")).moved
        self._check_that_nothing_overlaps()
        assert moved == sum(map(self.model.requeue, self.model.having("dead_lettered")))

    def run_now(self):
        if job := self._pick("scheduled"):
            assert operations.run_now([job.id]).moved == self.model.run_now(job)

    def edit(self):
        if not (job := self._pick("dead_lettered")):
            return
        args = [job.args[0], self.random.choice([1, 2]), job.args[2] + 1]
        try:
            id = operations.requeue_edited(job.id, args=args, kwargs={})
        except operations.ActionRefused:
            assert not self.model.requeue(job)
            return
        # An operator who has not seen the edit requeues the job as well.
        operations.requeue([job.id])
        self._check_that_nothing_overlaps()
        assert (id, self.model.requeue(job)) == (job.id, True)
        job.args = args
        self.seen["edited"] += 1

    def prune(self):
        state = self.random.choice([JobState.SUCCEEDED, JobState.CANCELLED, JobState.DEAD_LETTERED])
        list(prune({state: MINUTE}))
        self.model.prune(state, MINUTE)

    def pause(self):
        noun, name = pause = self.random.choice(PAUSES)
        assert getattr(operations, f"pause_{noun}")(name) == (pause not in self.model.paused)
        self.model.paused.add(pause)

    def resume(self):
        noun, name = pause = self.random.choice(sorted(self.model.paused) or PAUSES)
        assert getattr(operations, f"resume_{noun}")(name) == (pause in self.model.paused)
        self.model.paused.discard(pause)

    def wait(self, seconds=None):
        self.model.now += timedelta(seconds=seconds or self.random.choice([5, 20, 45, 150]))
        self.clock.move_to(self.model.now)

    def tick(self):
        self.wait(30)
        self._fire(self.model.now >= self.next_tick)
        self.next_tick = self._next_minute()

    def wrong_clock(self):
        """It is a day ahead for a moment, in which the schedule fires."""
        self.clock.move_to(self.model.now + timedelta(days=1))
        self._fire(is_due=True)
        self.clock.move_to(self.model.now)
        undo_future_times()
        fire_due([SCHEDULE])

    def _fire(self, is_due):
        expected = is_due and not self.model.holder(SCHEDULE)
        assert fire_due([SCHEDULE]) == expected
        if expected:
            now, id = self.model.now, monitor.list_jobs(limit=1)[0].id
            self.model.add(
                Job(id, "tick", "a", [0, 0, 0], now, now, SCHEDULE, {("schedule", SCHEDULE)})
            )
            self.seen["tick"] += 1

    def _check_that_nothing_overlaps(self):
        """From the store alone, so that it holds whatever the model expects."""
        unfinished = [job for job in monitor.iter_jobs() if job.state in UNFINISHED]
        works = Counter(monitor.get_sensitive_data(j.id).payload["args"][0] for j in unfinished)
        assert works.pop(0, 0) <= 1, "The schedule overlaps."
        assert max(works.values(), default=0) <= 1, "One piece of work would run twice."

    def _result(self, job, claim, ending, follow_ups=()):
        context = JobContext(*claim.ref, **claim.for_context)
        context.ending, context.follow_ups = ending, follow_ups
        attempt = RunningAttempt(claim, registry.find(claim.wire_name), context, StallMeter())
        finished = attempt.run()
        assert context.ran_with == job.args
        done = Assignment(claim, set(context.runtime_tags))
        if ending == "released":
            return done.result(lifecycle.released())
        finished = attempt.timed_out(Trace()) if ending == "timed_out" else finished
        return done.result(*finished[1:])

    def _pick(self, *states):
        jobs = self.model.having(*states or JobState)
        kind = self.random.choice(sorted({job.kind for job in jobs}) or [None])
        return self.random.choice([job for job in jobs if job.kind == kind] or [None])

    def _next_minute(self):
        return self.model.now.replace(second=0) + MINUTE
