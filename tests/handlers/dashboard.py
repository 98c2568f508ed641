import logging

from jobs import current_job, job


@job("dashboard-leaky", max_attempts=1)
def leaky(token, fail=False):
    logging.getLogger("shop").warning("Using %s", token)
    current_job().progress(1, 2)
    if fail:
        raise ValueError(token)
    return token
