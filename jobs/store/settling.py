"""Working out batches' states from their members, and enqueueing the callbacks that are due.

Nothing is counted or logged as a member ends. Settling reads the members' rows under the lock of
the outermost batch, so it can be repeated at any time, and the next look makes up for a lost one.
"""

import json
from collections.abc import Collection, Iterable
from typing import Any, NamedTuple

from pyroaring import BitMap64

from jobs import db
from jobs.core.states import BatchState, Callback, JobState
from jobs.db import sql
from jobs.models import Job, StoredBatch
from jobs.store import get_store
from jobs.store.callbacks import load_callback
from jobs.store.insert import store_jobs
from jobs.store.statements import Statement

PAGE = 2000

_MEANING = {
    **{state.value: state for state in BatchState},
    JobState.SCHEDULED.value: BatchState.RUNNING,
    JobState.DEAD_LETTERED.value: BatchState.FAILED,
}
_MEMBERS = ("job", "batch_id"), ("batch", "parent_id")
_SAVE = Statement(
    postgres="""
UPDATE backwave_batch batch SET state = given.state, finished_at = given.finished_at,
    callbacks = given.callbacks::jsonb, on_success = CASE WHEN keeps_success THEN on_success END,
    on_finish = CASE WHEN keeps_finish THEN on_finish END
FROM json_to_recordset(%(items)s::json) AS given(id bigint, state text, finished_at timestamptz,
    callbacks text, keeps_success bool, keeps_finish bool)
WHERE batch.id = ANY (ARRAY[given.id])
""",
    sqlite="""
UPDATE backwave_batch SET state = %(state)s, finished_at = %(finished_at)s,
    callbacks = %(callbacks)s, on_success = iif(%(keeps_success)s, on_success, NULL),
    on_finish = iif(%(keeps_finish)s, on_finish, NULL)
WHERE id = %(id)s
""",
)


class _Batch(NamedTuple):
    id: int
    parent_id: int | None
    depth: int
    state: str
    is_cancelled: bool
    is_spoilt: bool
    on_success: str | None
    on_finish: str | None
    callbacks: dict[str, Any]
    work: BatchState
    """That of the members which count for its triggers."""
    whole: BatchState


def settle_ended(ids: Collection[int]) -> tuple[int, set[int]]:
    """For a worker that has ended members of these. It waits for no lock.

    Returns how many callbacks it enqueued, and the batches that were locked.
    """
    if not (ready := _ready(sql.among_ids("id", BitMap64(ids)))):
        return 0, set()
    with get_store().transaction():
        locked = lock(ready, wait=False)
        return settle(locked), {*ready} - locked


class Sweep:
    """Looks at every running batch in turn, for those whose last member ended unobserved."""

    def __init__(self) -> None:
        self._after = 0

    def step(self) -> bool:
        running = StoredBatch.objects.filter(state=BatchState.RUNNING.value, id__gt=self._after)
        ids = list(running.order_by("id").values_list("id", flat=True)[:PAGE])
        self._after = ids[-1] if len(ids) == PAGE else 0
        return bool(ids and settle_ended(ids)[0])

    def whole(self) -> bool:
        """Returns whether it enqueued a callback."""
        found = self.step()
        while self._after:
            found |= self.step()
        return found


def batches_of(job_ids: Collection[int]) -> set[int]:
    found = Job.objects.filter(id__in=job_ids).values_list("batch_id", flat=True)
    return {id for id in found if id}


def lock(ids: Collection[int], *, wait: bool = True, follow_ups: bool = False) -> set[int]:
    """Those of the batches that are now locked. It keeps ``follow_ups`` out only if asked to."""
    if not ids:
        return set()
    found = StoredBatch.objects.filter(id__in=ids).values_list("id", "root_id")
    roots = {id: root or id for id, root in found}
    rows = StoredBatch.objects.filter(id__in={*roots.values()}).order_by("id")
    rows = rows.select_for_update(skip_locked=not wait, no_key=not follow_ups)
    locked = set(rows.values_list("id", flat=True))
    return {id for id, root in roots.items() if root in locked}


def settle(ids: Collection[int], *, forced: int | None = None, outwards: bool = True) -> int:
    """These batches, which are locked, and those around them. Returns the callbacks enqueued.

    The batch ``forced`` gets its ``on_success`` whatever its members' states.
    """
    enqueued, waiting = 0, {batch.id: batch for batch in _read(ids)}
    while waiting:
        depth = max(batch.depth for batch in waiting.values())
        level = [waiting.pop(batch.id) for batch in [*waiting.values()] if batch.depth == depth]
        due = [(batch, name) for batch in level for name in _due(batch, batch.id == forced)]
        jobs = [load_callback(b.id, name, b.callbacks[name], getattr(b, name)) for b, name in due]
        for (batch, name), id in zip(due, store_jobs(jobs), strict=True):
            batch.callbacks[name] = {"wire_name": batch.callbacks[name]["wire_name"], "job_id": id}
        changed = _save(level, {batch.id for batch, _ in due})
        waiting |= {
            b.id: b for b in _read({b.parent_id for b in changed if b.parent_id and outwards})
        }
        enqueued += len(jobs)
    return enqueued


def _worst(table: str, column: str, *, for_triggers: bool) -> str:
    """The state that decides among a batch's jobs or inner batches, from one index look-up.

    By their names, the unfinished states sort last before "succeeded", then failed, then cancelled.
    """
    index = {"job": "job_batch", "batch": "batch_inner"}[table]
    hint = sql.indexed_by(f"backwave_{index}")
    return f"""(SELECT state FROM backwave_{table} {hint}
        WHERE {sql.equal_in_index_order(column, "batch.id")} AND state < 'succeeded'
            {"AND callback IS NULL" * for_triggers}
        ORDER BY {column} DESC, state DESC LIMIT 1)"""


def _ready(among: str) -> list[int]:
    """Those that settling would change. Most looks end here, with no lock."""

    def is_over(for_triggers: bool) -> str:
        return " AND ".join(
            f"coalesce({_worst(*each, for_triggers=for_triggers)}, '') < 'running'"
            for each in _MEMBERS
        )

    rows = sql.fetch(f"""SELECT id FROM backwave_batch batch
        WHERE {among} AND state || '' = 'running' AND CASE
            WHEN on_success IS NULL AND on_finish IS NULL THEN {is_over(False)}
            ELSE {is_over(True)} END""")
    return [id for (id,) in rows]


def _read(ids: Collection[int]) -> list[_Batch]:
    if not ids:
        return []
    worst = (_worst(*each, for_triggers=only) for only in (True, False) for each in _MEMBERS)
    rows = sql.fetch(f"""
        SELECT {", ".join(_Batch._fields[:-3])}, CAST(callbacks AS text), CAST(gone AS text),
            {", ".join(worst)}
        FROM backwave_batch batch WHERE {sql.among_ids("id", BitMap64(ids))}""")
    return [
        _Batch._make(
            [*row, json.loads(callbacks), _state([a, b]), _state([c, d, *json.loads(gone)])]
        )
        for *row, callbacks, gone, a, b, c, d in rows
    ]


def _state(of_members: Iterable[str | None]) -> BatchState:
    found = {_MEANING[state] for state in of_members if state}
    return next((state for state in BatchState if state in found), BatchState.SUCCEEDED)


def _due(batch: _Batch, is_forced: bool) -> list[Callback]:
    is_earned = batch.work is BatchState.SUCCEEDED and not (batch.is_spoilt or batch.is_cancelled)
    triggers = {
        Callback.ON_SUCCESS: is_earned or is_forced,
        Callback.ON_FINISH: batch.work is not BatchState.RUNNING,
    }
    return [name for name, is_due in triggers.items() if is_due and getattr(batch, name)]


def _save(batches: Iterable[_Batch], with_new_jobs: Collection[int]) -> list[_Batch]:
    """Returns those that have changed."""
    now, changed, rows = db.now(), [], []
    for batch in batches:
        is_withheld = batch.is_spoilt or (batch.is_cancelled and batch.on_success)
        state = _state(
            [
                batch.whole,
                "cancelled" if is_withheld else None,
                "running" * (batch.id in with_new_jobs),
            ]
        )
        if state != batch.state or batch.id in with_new_jobs:
            changed.append(batch)
            waits = {name: "job_id" not in each for name, each in batch.callbacks.items()}
            rows.append(
                {
                    "id": batch.id,
                    "state": state.value,
                    "finished_at": None if state is BatchState.RUNNING else now,
                    "callbacks": json.dumps(batch.callbacks),
                    "keeps_success": waits.get(Callback.ON_SUCCESS, False),
                    "keeps_finish": waits.get(Callback.ON_FINISH, False),
                }
            )
    get_store().run(_SAVE.each(rows))
    return changed
