"""Operators' actions on Celery jobs: a requeue publishes again, and a cancel revokes."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from functools import partial
from typing import Any
from uuid import uuid4

from amqp.exceptions import ChannelError, MessageNacked
from celery import Celery
from celery.app.amqp import task_message
from celery.app.control import Control
from kombu import Connection
from kombu.exceptions import OperationalError

from jobs import db
from jobs.core.actions import Action
from jobs.core.states import JobState
from jobs.errors import UndecryptableData
from jobs.integrations.celery.messages import PUBLICATION_HEADER, new_token, restore_body
from jobs.integrations.celery.patches import original_sender
from jobs.integrations.celery.routing import requeue_options
from jobs.integrations.celery.store.reports import Obstacle
from jobs.integrations.celery.tagging import TAGS_HEADER, to_wire
from jobs.monitor.values import JobSnapshot
from jobs.operations.engines import EngineUnavailable
from jobs.operations.values import ActionRefused

# The job's row is locked meanwhile, and on SQLite the whole database.
BROKER_TIMEOUT_SECONDS = 3
_FAIL_FAST_OPTIONS = {
    "max_retries": 0,
    # RabbitMQ would otherwise refuse a message without our hearing of it.
    "confirm_publish": True,
    **dict.fromkeys(("socket_timeout", "socket_connect_timeout"), BROKER_TIMEOUT_SECONDS),
    **dict.fromkeys(("read_timeout", "write_timeout"), BROKER_TIMEOUT_SECONDS),
}

OBSTACLES = {
    Obstacle.CHORD: (
        "The task is a member of a chord, and Celery counts each member's result only once. "
        "Start the whole chord again from your code."
    ),
    Obstacle.PICKLE: (
        "The task's arguments were pickled, and pickles are not kept. "
        "Publish it again from your code."
    ),
    Obstacle.SERIALIZER: (
        "The task was not sent as JSON, so its arguments cannot be sent again exactly. "
        "Publish it again from your code."
    ),
    Obstacle.NOT_STORED: (
        "The task's message was past the limits on a payload, and was not kept. "
        "Publish it again from your code."
    ),
}
NO_RUN_NOW = (
    "A Celery worker holds the task until it is due, and cannot be told to start early. "
    "Cancel the job and requeue it instead."
)
SHARED_ID = (
    "Another unfinished task has the same Celery id, and a revoke would discard both. "
    "To do that, call revoke() from your code."
)
BROKER_DOWN = "Celery's broker cannot be reached, so nothing was changed. Try again when it is up."
BROKER_REFUSED = (
    "Celery's broker refused the message, so nothing was changed. "
    "Check the task's queue and exchange, and the broker's log."
)


class CeleryActions:
    """The store is imported late throughout, since ``install`` runs before the models load."""

    def __init__(self, apps: list[Celery]) -> None:
        self.apps = apps

    def refusal(self, action: Action, job: JobSnapshot) -> str | None:
        from jobs.integrations.celery.store.tasks import find_obstacle, shares_its_id

        if action == Action.RUN_NOW:
            return NO_RUN_NOW
        if action == Action.REQUEUE and (obstacle := find_obstacle(job.id)):
            return OBSTACLES[obstacle]
        if action != Action.REQUEUE and not job.finished_at and shares_its_id(job.id):
            return SHARED_ID
        return None

    def apply(self, action: Action, job: JobSnapshot, due_at: datetime) -> None:
        if action == Action.REQUEUE:
            self._requeue(job, due_at)
        elif action in (Action.CANCEL, Action.ERASE):
            self._cancel(job, due_at)
        else:
            raise ActionRefused(NO_RUN_NOW)

    def _requeue(self, job: JobSnapshot, due_at: datetime) -> None:
        from jobs.integrations.celery.store.tasks import requeue

        task_id, publication = str(uuid4()), new_token()
        try:
            stored = requeue(job.id, task_id, publication, due_at)
        except UndecryptableData as error:
            raise ActionRefused(f"The task's message cannot be read. {error}") from None
        envelope = stored.envelope
        app = self._app_named(envelope["app"])
        headers = envelope["headers"] | {
            "id": task_id,
            PUBLICATION_HEADER: publication,
            "retries": 0,
            "replaced_task_nesting": 0,
            "eta": due_at.isoformat() if due_at > db.now() else None,
            "expires": None,
            # As they are now, so that a redacted tag stays erased.
            TAGS_HEADER: to_wire(job.tags),
        }
        routing = dict(envelope["routing"])
        properties = {"correlation_id": task_id, "reply_to": routing.pop("reply_to", None) or ""}
        body = restore_body(stored.payload, envelope, stored.later_tags)
        message = task_message(headers, properties, body, None)
        with _broker(app) as connection:
            producer = app.amqp.Producer(connection, auto_declare=False)
            options = requeue_options(app, connection, routing)
            send = original_sender(app)
            send(producer, headers["task"], message, serializer="json", retry=False, **options)

    def _cancel(self, job: JobSnapshot, now: datetime) -> None:
        from jobs.integrations.celery.store import tasks
        from jobs.store import actions

        actions.cancel([job.id], now)
        # A dead letter has no message left to revoke.
        if job.state != JobState.DEAD_LETTERED and (task_id := tasks.mark_revoking(job.id)):
            for app in self.apps:
                with _broker(app) as connection:
                    control: Any = Control(app)
                    # The app's pool would be used instead of our connection, and has no timeouts.
                    control.mailbox.producer_pool = None
                    control.revoke(task_id, connection=connection)

    def _app_named(self, name: str | None) -> Celery:
        named = [app for app in self.apps if app.main == name] or self.apps
        if len(named) > 1:
            raise ActionRefused(
                "Several Celery apps are installed, and the task's app cannot be told by its name."
            )
        return named[0]


@contextmanager
def _broker(app: Celery) -> Iterator[Connection]:
    connection: Any = app.connection_for_write(
        connect_timeout=BROKER_TIMEOUT_SECONDS, transport_options=_FAIL_FAST_OPTIONS
    )
    # A broadcast would otherwise try again for ever.
    connection.ensure = partial(connection.ensure, max_retries=0)
    try:
        with connection:
            connection.ensure_connection(max_retries=0)
            yield connection
    except (
        OperationalError,
        OSError,
        MessageNacked,
        *connection.connection_errors,
        *connection.channel_errors,
    ) as error:
        if isinstance(error.__cause__ or error, ChannelError | MessageNacked):
            raise ActionRefused(BROKER_REFUSED) from None
        # The error's own text may hold the broker's password.
        raise EngineUnavailable(BROKER_DOWN) from None
