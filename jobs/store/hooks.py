"""Where a feature adds its part to the store's writes. It registers as Django starts."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext

from jobs.core.states import FINISHED_STATES, JobState
from jobs.store import get_store
from jobs.store.prepared import PreparedJob

before_insert: list[Callable[[Sequence[PreparedJob]], Sequence[PreparedJob]]] = []
"""Each is given the new jobs, and returns them as they are to be stored."""

after_final_state: list[Callable[[Mapping[int, JobState]], None]] = []
"""Each is given the jobs that have reached a final state, by id, and writes in that transaction."""


@contextmanager
def changing_states() -> Iterator[dict[int, JobState]]:
    """Around whatever can give a job a final state: an outcome, a recovery, a cancel or a report.

    The block notes the new state of each job that it changed. With no hook, this costs nothing.
    """
    states: dict[int, JobState] = {}
    with get_store().transaction() if after_final_state else nullcontext():
        yield states
        for hook in after_final_state:
            if final := {id: state for id, state in states.items() if state in FINISHED_STATES}:
                hook(final)
