"""Every job that matches a filter, streamed as CSV. It holds tags and nothing sensitive."""

import csv
import io
import json
import re
from collections import defaultdict
from collections.abc import AsyncIterator, Iterator
from itertools import islice

from asgiref.sync import sync_to_async
from django.core.handlers.asgi import ASGIRequest
from django.http import HttpRequest, StreamingHttpResponse

from jobs import monitor
from jobs.core.query import JobQuery
from jobs.dashboard.access import page, read_filter
from jobs.monitor.values import JobSnapshot

ROWS_PER_CHUNK = 1000
COLUMNS = (
    *("id", "wire_name", "queue", "state", "attempts", "error_type"),
    *("enqueued_at", "due_at", "finished_at", "labels", "tags", "fingerprint"),
    *("run_ms", "wait_ms", "worker_ms", "release"),
)

# Where a spreadsheet could see a formula begin: at the start of a cell, or after anything that
# it may take for a separator when its locale does not expect commas.
_FORMULA = re.compile(r"""(?:^|(?<=[;\t\r\n]))(?=[\s"]*[-=+@＝＋－＠])|^(?=[\t\r\n])""")
_encode = json.JSONEncoder(ensure_ascii=False).encode


@page
def export(request: HttpRequest) -> StreamingHttpResponse:
    chunks = _chunks(read_filter(request.GET).query)
    return StreamingHttpResponse(
        # Under ASGI, Django would read a plain iterator to its end before sending any of it.
        _as_async_iterator(chunks) if isinstance(request, ASGIRequest) else chunks,
        content_type="text/csv; charset=utf-8",
        headers={"Content-Disposition": 'attachment; filename="jobs.csv"'},
    )


def _chunks(query: JobQuery) -> Iterator[bytes]:
    # Without the byte order mark, Excel does not read UTF-8.
    yield (",".join(COLUMNS) + "\r\n").encode("utf-8-sig")
    jobs = monitor.iter_jobs(query)
    while rows := [_row(job) for job in islice(jobs, ROWS_PER_CHUNK)]:
        text = io.StringIO()
        csv.writer(text).writerows(rows)
        yield text.getvalue().encode()


async def _as_async_iterator(chunks: Iterator[bytes]) -> AsyncIterator[bytes]:
    while chunk := await sync_to_async(lambda: next(chunks, b""))():
        yield chunk


def _row(job: JobSnapshot) -> list[object]:
    labels: list[str] = []
    keyed: dict[str, list[str]] = defaultdict(list)
    for tag in job.tags:
        (labels if tag.key is None else keyed[tag.key]).append(tag.value)
    return [
        job.id,
        _as_text(job.wire_name),
        _as_text(job.queue),
        job.state,
        job.attempts,
        _as_text(job.error_type or ""),
        job.enqueued_at.isoformat(),
        job.due_at.isoformat(),
        job.finished_at and job.finished_at.isoformat(),
        _as_json(labels),
        _as_json(keyed),
        job.fingerprint,
        job.run_ms,
        job.wait_ms,
        job.worker_ms,
        _as_text(job.release or ""),
    ]


def _as_text(text: str) -> str:
    """Put an apostrophe before anything that a spreadsheet could read as a formula."""
    return _FORMULA.sub("'", text)


def _as_json(value: object) -> str:
    """JSON with semicolons escaped. It starts with a bracket, so it cannot be read as a formula."""
    return _encode(value).replace(";", "\\u003b")
