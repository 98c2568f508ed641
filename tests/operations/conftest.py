from concurrent.futures import ThreadPoolExecutor
from threading import Barrier

import pytest
from django.db import connections

from jobs.operations import moving, preparing


@pytest.fixture
def small_batches(monkeypatch):
    monkeypatch.setattr(moving, "SIZE", 2)
    monkeypatch.setattr(preparing, "CHUNK", 3)


@pytest.fixture
def together(transactional_db):
    """Calls functions at the same moment, each on its own connection, and returns their results."""

    def run(*functions):
        start = Barrier(len(functions))

        def call(function):
            try:
                start.wait()
                return function()
            finally:
                connections.close_all()

        with ThreadPoolExecutor(len(functions)) as pool:
            return list(pool.map(call, functions))

    return run
