"""The reads before a claim: which lanes have a job, once the jobs that can start are in them."""

from jobs.store import get_store, waiting
from jobs.store.claim import ClaimRequest
from jobs.store.statements import Statement
from jobs.store.turns import Lane
from jobs.store.waiting import BATCH, CAN_START, PAUSE_OF

# A lane whose jobs are all locked gives none, so a few more are read than can have a turn.
SPARE_LANES = 4


def _list_paused(index: str, queue: str = "", order: str = "") -> Statement:
    return Statement.shared(f"""
SELECT id, waits_for FROM (
    SELECT id, waits_for, queue, wire_name, fair_key FROM backwave_job INDEXED BY {index}
    WHERE {CAN_START} AND lane >= %(name)s AND lane <= %(name)s {queue}
    ORDER BY {order} lane, due_at, id LIMIT {BATCH}) AS head
WHERE {PAUSE_OF} IS NOT NULL
""")


_LIST_PAUSED = _list_paused("backwave_job_lane")
# With a plain equality, PostgreSQL could take the other index for as good.
_LIST_PAUSED_IN_QUEUE = _list_paused(
    "backwave_job_queue_lane", "AND queue IN (%(queue)s, %(queue)s)", "queue,"
)


def find_lanes(request: ClaimRequest) -> tuple[list[Lane], bool]:
    """In the order of their turns, and whether more jobs are still to be moved."""
    store, turns = get_store(), request.turns
    most = request.total + len(request.running) + len(turns.passed) + SPARE_LANES
    before = turns.returning.queries() if turns.is_fresh else []
    found, heads = store.read_heads(before, request, turns.ranges(request.queues), most)
    moved = waiting.move_now(turns.returning.moves(*found)) if before else 0
    if moved:
        _, heads = store.read_heads([], request, turns.ranges(request.queues), most)
    if blocked := [*turns.blocked | {lane for lane, is_paused in heads if is_paused}]:
        statement = _LIST_PAUSED_IN_QUEUE if request.queues else _LIST_PAUSED
        paused = store.run(*(statement.once(**lane._asdict()) for lane in blocked))
        moved += waiting.move_now([move for rows in paused for move in waiting.to_pause(rows)])
        turns.blocked = {
            lane for lane, rows in zip(blocked, paused, strict=True) if len(rows) > BATCH / 10
        }
    return [lane for lane, _ in heads], moved > BATCH / 10
