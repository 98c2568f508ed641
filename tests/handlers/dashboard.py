import logging

from jobs import Limit, current_job, job
from tests.handlers.worker import wait_at_gate


@job("dashboard-leaky", max_attempts=1)
def leaky(token, fail=False):
    logging.getLogger("shop").warning("Using %s", token)
    current_job().progress(1, 2)
    if fail:
        raise ValueError(token)
    return token


@job("dashboard-leaky-at-gate", takes_context=True, limit=Limit(running=1))
def leaky_at_gate(context, token, ending):
    logging.getLogger("shop").warning("Before %s", token)
    wait_at_gate(context, "gate")
    logging.getLogger("shop").warning("After %s", token)
    context.add_tag("late", token)
    if ending == "enqueue":
        leaky.enqueue(token)
    if ending == "raise":
        raise ValueError(token)
    return token
