"""Where schedules join the rest. Django imports this as it starts."""

from functools import partial

from jobs.core import steps
from jobs.schedules.adopting import retire_removed

steps.registered["retire removed schedules"] = lambda worker: partial(retire_removed, worker.queues)
