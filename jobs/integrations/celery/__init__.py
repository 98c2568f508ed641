"""Records Celery's tasks as jobs. Celery still routes and runs them."""

from typing import TYPE_CHECKING

from jobs.core.lazy import public_names

# Lazy, because every project imports ``store`` from here, also one that has no Celery.
if TYPE_CHECKING:
    from jobs.integrations.celery.public import *  # noqa: F403
else:
    __getattr__ = public_names(__name__)
