"""Where bulk actions join the rest. Django imports this as it starts."""

from functools import partial

from jobs.core.steps import STEP_SECONDS, registered
from jobs.operations.batches import advance_cancels
from jobs.operations.bulk import advance_pending
from jobs.operations.searching import delete_old_searches
from jobs.store.erase import delete_stopped

registered["advance bulk actions"] = lambda worker: partial(advance_pending, STEP_SECONDS)
registered["delete old searches"] = lambda worker: delete_old_searches
registered["delete erased jobs"] = lambda worker: delete_stopped
registered["cancel batches"] = lambda worker: advance_cancels
