"""Compares what the database says with the handlers' own record, and with the faults' times."""

import math
from collections import Counter, defaultdict
from typing import NamedTuple

from jobs.codec.encoding import decode
from jobs.models import Attempt, Job, Tag
from tests.chaos.faults import Strike
from tests.chaos.record import FINAL_STATES
from tests.chaos.side_work import WIRE_NAMES
from tests.chaos.workload import BUDGET, LIMIT

# The faults that may end an attempt in this way. No other fault may.
CAUSES = {
    "lost": {"freeze", "stall", "kill-dispatcher", "kill-executor", "disconnect", "restart"},
    "timed_out": {"freeze"},
}
OVERDUE_JOBS = ("hung-handler", "overrun")
FAULTY_JOBS = ("gil-hog", "memory-hog", *OVERDUE_JOBS)


class Ended(NamedTuple):
    """An attempt, as the database has it."""

    outcome: str | None
    error_type: str | None
    strikes: list[Strike]
    """For one that was lost or timed out: the faults on its worker while it ran, oldest first."""

    @property
    def cause(self):
        """The last fault that explains the outcome."""
        causes = [each for each in self.strikes if each.kind in CAUSES[self.outcome]]
        # An outage alone loses a job only by bad luck, so a fault on its own worker comes first.
        return max(causes, key=lambda each: (bool(each.dispatcher), each.start), default=None)


def violations(enqueued, record, strikes):
    history = _history(strikes)
    attempts = (attempt for each in history.values() for attempt in each.values())
    victims = Counter(attempt.cause for attempt in attempts if attempt.outcome == "lost")
    tags = defaultdict(set)
    for id, value in Tag.objects.filter(key="attempt").values_list("job", "value"):
        tags[id].add(int(value))
    columns = "id", "wire_name", "budget", "state", "attempts", "_output"
    jobs = {
        id: rest
        for id, *rest in Job.objects.exclude(wire_name__in=WIRE_NAMES).values_list(*columns)
    }

    for id in sorted(jobs.keys() ^ {*enqueued, *record.keys["tick"]}):
        yield f"job {id}: {'never enqueued' if id in jobs else 'lost'}"
    for id, (wire_name, budget, *job) in jobs.items():
        for text in (
            *_check_outcomes(*job, history[id], record.events[id], tags[id]),
            *_check_innocence(wire_name, budget, history[id], victims),
        ):
            yield f"job {id}: {text}"
    yield from _check_running_limit(record, history)
    yield from _check_rate(record)
    for kind in ("tick", "unique"):
        counts = Counter(record.keys[kind].values())
        yield from (f"{kind} {key}: ran as {n} jobs" for key, n in counts.items() if n > 1)


def _check_running_limit(record, history):
    """From a handler's first note to its last. One that was lost or frozen had no live owner."""
    running = defaultdict(set)
    last = {(id, number): at for at, (_, id, number) in enumerate(record.limited_events)}
    for at, (event, id, number) in enumerate(record.limited_events):
        attempt = history[id].get(number)
        if attempt and attempt.outcome != "lost" and not (attempt.strikes and attempt.cause):
            together = running[account := record.keys["account"][id]]
            together.add((id, number))
            if event == "started" and len(together) > LIMIT.running:
                yield f"job {id}: started as one of {len(together)} of account {account}"
            if at == last[id, number]:
                together.remove((id, number))


def _check_rate(record):
    """By the attempts' times, since a fault can delay a handler that has been started."""
    starts, rate = defaultdict(list), LIMIT.parsed_rate
    attempts = Attempt.objects.filter(job__wire_name="limited").order_by("started_at")
    for id, started_at in attempts.values_list("job", "started_at"):
        if account := record.keys["account"].get(id):
            starts[account].append(started_at.timestamp())
    for account, times in starts.items():
        if any(b - a < rate.seconds for a, b in zip(times, times[rate.starts :], strict=False)):
            yield f"account {account}: more than {LIMIT.rate} started"


def _history(strikes):
    times = "worker", "started_at", "finished_at"
    faulty = Attempt.objects.filter(job__wire_name__in=FAULTY_JOBS)
    strikes = strikes + [_span(*row) for row in faulty.values_list("job__wire_name", *times)]
    strikes.sort(key=lambda strike: strike.start)
    history = defaultdict(dict)
    rows = Attempt.objects.values_list("job", "number", "outcome", "error_type", *times)
    for id, number, outcome, error_type, *when in rows.iterator():
        met = []
        if outcome in CAUSES:
            ran = _span("", *when)
            met = [
                strike
                for strike in strikes
                if strike.dispatcher in (None, ran.dispatcher)
                and strike.start <= ran.end
                and ran.start <= strike.end
            ]
        history[id][number] = Ended(outcome, error_type, met)
    return history


def _span(kind, worker, started_at, finished_at):
    end = finished_at.timestamp() if finished_at else math.inf
    return Strike(kind, int(worker.split(":")[-2]), started_at.timestamp(), end)


def _check_outcomes(state, attempts, output, history, seen, tags):
    if state not in FINAL_STATES.values():
        yield f"stuck in the state {state}"
    if sorted(history) != list(range(1, attempts + 1)) or not seen.keys() <= history.keys():
        yield f"attempts {sorted(history)} are on record, of {attempts}, and {sorted(seen)} ran"
    recorded, may_have_tags = {}, set()
    for number, (outcome, error_type, strikes) in history.items():
        events = seen.get(number, [])
        if events.count("started") > 1:
            yield f"attempt {number} ran twice"
        if outcome in ("succeeded", "failed", "snoozed"):
            recorded[number] = "returned" if outcome == "succeeded" else error_type or outcome
            if events != ["started", recorded[number]]:
                yield f"attempt {number} is recorded as {outcome}, and its handler saw {events}"
        # Only a claim that never reached an executor is released here.
        elif outcome not in CAUSES and (events or outcome != "released"):
            yield f"attempt {number} is {outcome} and not lost, and its handler saw {events}"
        # The dispatcher outlived these attempts, and keeps the tags that had reached it.
        elif outcome == "timed_out" or any(each.kind == "kill-executor" for each in strikes):
            may_have_tags.add(number)
    finals = sorted(number for number, event in recorded.items() if event in FINAL_STATES)
    if finals != [attempts]:
        yield f"final outcomes at attempts {finals}, of {attempts}"
    elif state != FINAL_STATES[recorded[attempts]]:
        yield f"{state}, although its last attempt {recorded[attempts]}"
    if (output and decode(output)) != (attempts if state == "succeeded" else None):
        yield "the output is not that of the last attempt"
    if tags - may_have_tags != recorded.keys():
        yield f"runtime tags from attempts {sorted(tags)}, outcomes from {sorted(recorded)}"


def _check_innocence(wire_name, budget, history, victims):
    """Neither a neighbour nor a lock repeats a job, and only its own failures cost it budget."""
    own_failures = lost_alone = 0
    for number, attempt in history.items():
        outcome = attempt.outcome
        if outcome == "failed" or (outcome == "timed_out" and wire_name in OVERDUE_JOBS):
            own_failures += 1
        elif outcome in CAUSES:
            cause = attempt.cause
            if attempt.strikes and not cause:
                kinds = " and ".join(sorted({strike.kind for strike in attempt.strikes}))
                yield f"attempt {number} is {outcome}, and met only {kinds}"
            elif outcome == "timed_out":
                # It was frozen or, with no fault in force, starved of CPU: the time did pass.
                own_failures += 1
            # A fault aims at several jobs, but all but one may end just before it strikes.
            elif not (cause and cause.dispatcher and victims[cause] > 1):
                lost_alone += 1
    if not own_failures <= BUDGET - budget <= own_failures + lost_alone:
        yield f"spent {BUDGET - budget} of its budget, with {own_failures} failures of its own"
