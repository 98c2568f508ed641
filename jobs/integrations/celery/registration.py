"""Where Celery's jobs join the rest, even without Celery. Django imports this as it starts."""

from jobs.core import steps
from jobs.integrations.celery.store.overdue import Sweeper
from jobs.integrations.celery.store.redaction import erase_later_tags
from jobs.operations.redaction import TagHolder, holders

holders.append(TagHolder(erase_later_tags))
steps.registered["close overdue Celery jobs"] = lambda worker: Sweeper(worker.announce).sweep
