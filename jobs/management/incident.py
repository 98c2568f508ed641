"""The subcommands of ``backwave_jobs`` that look into an incident. Each gives JSON and text."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from jobs import monitor, operations
from jobs.core.wording import printable, tag_text
from jobs.endpoints.shapes import as_data
from jobs.management.filter_options import read_filters
from jobs.management.operator_command import Options, actor
from jobs.management.terminal import counted, table
from jobs.monitor.searches import PARTS
from jobs.monitor.sensitive import get_permitted_data
from jobs.operations.audit import record_view
from jobs.operations.queues import TITLES

Output = tuple[dict[str, Any], str]


def failures(options: Options) -> Output:
    query, limit = read_filters(options).query, options["limit"]
    with monitor.snapshot():
        found = monitor.list_failures(query, limit=limit + 1)
        shown = [
            (each, monitor.get_suspects(replace(query, fingerprint=each.fingerprint), limit=1))
            for each in found[:limit]
        ]
    header = ["DEAD", "FINGERPRINT", "STATUS", "TYPE", "ERROR", "WHERE", "LATEST", "SUSPECT"]
    rows = (
        [
            *(f.dead_letters, f.fingerprint, f.status, f.wire_name, f.error_type),
            *(f.location, f.last_at, " ".join(tag_text(s.tag) for s in suspects) or None),
        ]
        for f, suspects in shown
    )
    text = table(header, rows) if shown else "No dead letters match."
    results = [as_data(each) | {"suspects": as_data(suspects)} for each, suspects in shown]
    return _listing(results, text, has_more=len(found) > limit)


def queues(options: Options) -> Output:
    found, pauses = monitor.list_queues(), monitor.list_pauses()
    header = ["QUEUE", "DUE", "LATER", "RETRYING", "HELD", "RUNNING", "WORKERS", "WAITING SINCE"]
    rows = (
        [q.name, q.due, q.later, q.retrying, q.held, q.running, q.workers, q.oldest_due_at]
        for q in found
    )
    parts = [table(header, rows) if found else "There are no queues yet."]
    if pauses:
        paused = ([TITLES[each.field], each.value, each.paused_at] for each in pauses)
        parts.append(table(["PAUSED", "NAME", "SINCE"], paused))
    return {"results": as_data(found), "pauses": as_data(pauses)}, "\n\n".join(parts)


def batches(options: Options) -> Output:
    query, limit = read_filters(options).query, options["limit"]
    found = monitor.list_batches(query, limit=limit, outermost=True)
    has_more = bool(
        found and monitor.list_batches(query, limit=1, before=found[-1].id, outermost=True)
    )
    rows = (
        [b.id, b.state, b.enqueued_at, b.name, ", ".join(f"{n:,} {s}" for s, n in b.counts.items())]
        for b in found
    )
    text = table(["ID", "STATE", "ENQUEUED", "NAME", "MEMBERS"], rows) if found else "No batches."
    return _listing(as_data(found), text, has_more=has_more)


def search(options: Options) -> Output:
    query, within = read_filters(options).query, options["within"] or PARTS
    found = operations.search(options["text"], query, within=within, actor=actor(options))
    lines = [f"{found.matches:,} of {counted(found.scanned, 'job')} match."]
    if found.unreadable:
        lines.append(f"No key opens all the data of {counted(found.unreadable, 'job')}.")
    if found.matches:
        lines.append(f"For a day, --search-id {found.id} selects them.")
    return as_data(found), " ".join(lines)


def errors(id: int, options: Options) -> Output:
    """A job's error text and logs. Showing them is audited."""
    if not (data := get_permitted_data(id, PARTS[:2])):
        return {}, ""
    record_view(id, data, PARTS[:2], actor=actor(options))
    parts = [(e.attempt, "error", e.traceback or e.message) for e in data.errors]
    parts += [(log.attempt, "log", log.text) for log in data.logs]
    texts = [
        "\n".join([f"The {what} of attempt {number}:", *map(printable, text.splitlines())])
        for number, what, text in sorted(parts)
    ]
    shown = {name: as_data(getattr(data, name)) for name in ("errors", "logs", "unreadable")}
    return shown, "\n\n".join([*texts, *data.unreadable]) or "It has no error text or log."


def _listing(results: list[Any], text: str, *, has_more: bool) -> Output:
    more = "\nThere are more. Raise --limit, or narrow the filter." * has_more
    return {"results": results, "has_more": has_more}, text + more


READS: dict[str, Callable[[Options], Output]] = {
    each.__name__: each for each in (failures, queues, batches, search)
}
