"""Compares what the database says with the handlers' own record."""

from collections import defaultdict

from jobs.encoding import decode
from jobs.models import Attempt, Job, Tag

FINAL_STATES = {"returned": "succeeded", "jobs.Permanent": "dead_lettered"}


def violations(enqueued, record):
    seen = defaultdict(lambda: defaultdict(list))
    for line in record.read_text().splitlines():
        id, number, event = line.split()
        seen[int(id)][int(number)].append(event)
    history = defaultdict(dict)
    for id, number, *rest in Attempt.objects.values_list("job", "number", "outcome", "error_type"):
        history[id][number] = rest
    tags = defaultdict(set)
    for id, value in Tag.objects.filter(key="attempt").values_list("job", "value"):
        tags[id].add(int(value))
    jobs = {id: rest for id, *rest in Job.objects.values_list("id", "state", "attempts", "_output")}

    for id in sorted(jobs.keys() ^ set(enqueued)):
        yield f"job {id}: {'never enqueued' if id in jobs else 'lost'}"
    for id, job in jobs.items():
        yield from (f"job {id}: {text}" for text in _check(*job, history[id], seen[id], tags[id]))


def _check(state, attempts, output, history, seen, tags):
    if state not in FINAL_STATES.values():
        yield f"stuck in the state {state}"
    if sorted(history) != list(range(1, attempts + 1)) or not seen.keys() <= history.keys():
        yield f"attempts {sorted(history)} are on record, of {attempts}, and {sorted(seen)} ran"
    recorded = {}
    for number, (outcome, error_type) in history.items():
        events = seen.get(number, [])
        if events.count("started") > 1:
            yield f"attempt {number} ran twice"
        if outcome in ("succeeded", "failed"):
            recorded[number] = error_type or "returned"
            if events != ["started", recorded[number]]:
                yield f"attempt {number} is recorded as {outcome}, and its handler saw {events}"
        # Only a claim whose reply never arrived is released here, and its handler never starts.
        elif outcome != "lost" and (events or outcome != "released"):
            yield f"attempt {number} is {outcome} and not lost, and its handler saw {events}"
    finals = sorted(number for number, event in recorded.items() if event in FINAL_STATES)
    if finals != [attempts]:
        yield f"final outcomes at attempts {finals}, of {attempts}"
    elif state != FINAL_STATES[recorded[attempts]]:
        yield f"{state}, although its last attempt {recorded[attempts]}"
    if (output and decode(output)) != (attempts if state == "succeeded" else None):
        yield "the output is not that of the last attempt"
    if tags != recorded.keys():
        yield f"runtime tags from attempts {sorted(tags)}, outcomes from {sorted(recorded)}"
