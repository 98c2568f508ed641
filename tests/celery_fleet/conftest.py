import gc

import pytest
from django.db import OperationalError, connection
from kombu import pools
from psycopg.errors import DeadlockDetected

from jobs.integrations.celery import flush, host_tests, install
from jobs.operations import engines
from tests.celery_fleet import tasks
from tests.celery_fleet.fleet import (
    SETTINGS,
    has_redis,
    start_redis,
    start_worker,
    wait_until_ready,
)
from tests.support.processes import Processes
from tests.support.rabbitmq import find_rabbitmq, start_rabbitmq
from tests.support.waiting import wait_for


@pytest.fixture(autouse=True)
def as_in_production(monkeypatch):
    """In a host's test run the recorder would write each report at once."""
    monkeypatch.setattr(host_tests, "is_running", lambda: False)


@pytest.fixture(scope="package")
def shared(django_db_setup, tmp_path_factory):
    with Processes(tmp_path_factory.mktemp("fleet")) as processes:
        yield processes


@pytest.fixture(scope="package")
def redis_url(shared):
    if not has_redis():
        pytest.skip("redis-server is not installed.")
    _, url = start_redis(shared)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("CELERY_BROKER_URL", url)
        patch.setenv("CELERY_RESULT_BACKEND", url)
        yield url
        # A result that is collected later would try to reach Redis.
        gc.collect()
        tasks.app.backend.result_consumer.stop()
        tasks.app.backend.result_consumer._pubsub = None
        tasks.app.close()


@pytest.fixture(scope="package")
def shared_workers(shared, redis_url):
    """They outlive each test, so a late report can deadlock with the TRUNCATE that follows it."""
    truncate = connection.ops.execute_sql_flush

    def truncated(statements):
        try:
            truncate(statements)
        except OperationalError as error:
            if isinstance(error.__cause__, DeadlockDetected):
                return False
            raise
        return True

    workers = [start_worker(shared, "celery,mail,video") for _ in range(2)]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(
            connection.ops,
            "execute_sql_flush",
            lambda statements: wait_for(lambda: truncated(statements), "empty tables"),
        )
        yield [wait_until_ready(worker) for worker in workers]


@pytest.fixture
def broker(redis_url, transactional_db, configure):
    """The app, installed, with a broker and no workers."""
    configure(**SETTINGS)
    install(tasks.app)
    tasks.board().delete("mended")
    yield tasks.app
    assert flush(60)
    engines.registered.clear()


@pytest.fixture(scope="package")
def rabbitmq_url(shared):
    if not find_rabbitmq():
        pytest.skip("rabbitmq-server is not installed.")
    return start_rabbitmq(shared)


@pytest.fixture
def on_rabbitmq(broker, rabbitmq_url, monkeypatch):
    """The app, and the workers that this test starts, use RabbitMQ. Redis stays the backend."""

    def forget_connections():
        broker._pool = broker.amqp._producer_pool = None
        pools.reset()

    with monkeypatch.context() as patch:
        patch.setenv("CELERY_BROKER_URL", rabbitmq_url)
        forget_connections()
        yield broker
    forget_connections()


@pytest.fixture
def fleet(broker, shared_workers):
    """Two prefork workers, which all tests share, on the queues celery, mail and video."""
    return shared_workers
