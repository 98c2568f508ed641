"""The worker's log in a project that has not configured logging."""

import logging


def configure_log(verbosity: int) -> None:
    """Write to standard error unless a handler exists, and follow ``--verbosity``."""
    ours = logging.getLogger("jobs")
    if not logging.getLogger("jobs.worker").hasHandlers():
        handler = logging.StreamHandler()
        handler.setFormatter(logging.Formatter("%(asctime)s %(levelname)s %(message)s"))
        ours.addHandler(handler)
        ours.setLevel(ours.level or logging.INFO)
    if verbosity != 1:
        ours.setLevel(logging.DEBUG if verbosity else logging.WARNING)
