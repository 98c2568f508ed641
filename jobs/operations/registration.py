"""Where bulk actions join the rest. Django imports this as it starts."""

from functools import partial

from jobs.core.steps import STEP_SECONDS, registered
from jobs.operations.bulk import advance_pending

registered["advance bulk actions"] = lambda worker: partial(advance_pending, STEP_SECONDS)
