"""Enqueueing."""

from collections.abc import Sequence
from itertools import chain

from jobs import db
from jobs.store.prepared import PreparedJob
from jobs.store.sqlite.session import Cursor

INSERT_JOB = """
INSERT INTO backwave_job (wire_name, queue, enqueued_at, due_at, waits_for, max_attempts, budget,
    payload, parent_id, limit_key, unique_key, tick, priority, fair_key, lane, deadline, timeout,
    is_debounced, batch_id, callback)
VALUES (%(wire_name)s, %(queue)s, %(now)s, %(due_at)s, %(waits_for)s, %(max_attempts)s,
    %(max_attempts)s, %(payload)s, %(parent_id)s, %(limit_key)s, %(unique_key)s, %(tick)s,
    %(priority)s, %(fair_key)s, %(lane)s, %(deadline)s, %(timeout)s, %(is_debounced)s,
    %(batch_id)s, %(callback)s)
"""

INSERT_TAG = """
INSERT INTO backwave_tag (job_id, key, value) VALUES (%(job_id)s, %(key)s, %(value)s)
ON CONFLICT DO NOTHING
"""


def insert(parts: Sequence[Sequence[PreparedJob]]) -> list[int]:
    if not parts:
        return []
    with db.writing():
        cursor, now, ids, tags = Cursor(), db.now(), [], []
        for job in chain(*parts):
            row = {
                "wire_name": job.wire_name,
                "queue": job.queue,
                "now": now,
                "due_at": job.due_at(now),
                "waits_for": job.waits_for,
                "max_attempts": job.max_attempts,
                "payload": job.payload,
                "parent_id": job.parent_id,
                "limit_key": job.limited and job.limited.key,
                "unique_key": job.key and job.key.digest,
                "tick": job.tick,
                "priority": job.order.priority,
                "fair_key": job.order.fair_key,
                "lane": job.order.lane,
                "deadline": job.order.deadline(job.due_at(now)),
                "timeout": job.order.timeout and job.order.timeout.total_seconds(),
                "is_debounced": job.debounce and True,
                "batch_id": job.batch_id,
                "callback": job.callback,
            }
            ids.append(id := cursor.insert(INSERT_JOB, row))
            tags += [{"job_id": id, "key": tag.key, "value": tag.value} for tag in job.tags]
        cursor.write(INSERT_TAG, tags)
    return ids
