"""Where limits join the rest. Django imports this as it starts."""

from functools import partial

from jobs.core import steps
from jobs.limits.arrivals import hold_arrivals
from jobs.limits.sweep import Sweep
from jobs.store import hooks

hooks.before_insert.append(hold_arrivals)
steps.registered["free held jobs"] = lambda worker: partial(Sweep(worker.queues).step, worker.wake)
