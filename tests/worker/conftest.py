from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest

from jobs.worker.dispatcher.process import WorkerProcess
from jobs.worker.options import Options
from tests.handlers.worker import NOTES
from tests.support.waiting import wait_for


class Notes:
    """The test's side of what handlers write down and wait for."""

    def __init__(self, folder):
        self.folder = folder
        (folder / "notes").touch()

    def read(self):
        return (self.folder / "notes").read_text().splitlines()

    def wait(self, start):
        found = wait_for(lambda: [n for n in self.read() if n.startswith(start)], repr(start))
        return found[0]

    def pid(self, gate, attempt=1):
        """Wait until that attempt is at its gate, and return its process."""
        return int(self.wait(f"{gate} {attempt} ").split()[-1])

    def open(self, gate):
        (self.folder / gate).touch()


@pytest.fixture
def notes(tmp_path, monkeypatch):
    monkeypatch.setenv(NOTES, str(tmp_path))
    return Notes(tmp_path)


@pytest.fixture
def start_worker(notes, processes):
    def start(*arguments, **options):
        return processes.manage("backwave_worker", "--skip-checks", *arguments, **options)

    return start


@pytest.fixture
def work(notes, transactional_db):
    """``work(concurrency=1)`` runs a worker on threads of this process until the test ends."""
    with ExitStack() as stack:

        def start(**options):
            worker = WorkerProcess(Options(**{"poll": 0.02, "grace": 0} | options))
            worker.finished = stack.enter_context(ThreadPoolExecutor()).submit(worker.run)
            stack.callback(worker.finished.result)
            stack.callback(worker.stop, 2)
            return worker

        yield start
        notes.open("everything")
