import psutil

from jobs import monitor
from tests.support.processes import is_alive
from tests.support.waiting import wait_for


def outcomes(id):
    return [attempt.outcome for attempt in monitor.list_attempts(id)]


def tags(id):
    return {(tag.key, tag.value) for tag in monitor.get_job(id).tags}


def reaches(id, state):
    wait_for(lambda: monitor.get_job(id).state == state, f"job {id} to be {state}")
    return monitor.get_job(id)


def family(worker):
    """A worker's dispatcher and every process below it."""
    dispatcher = psutil.Process(worker.pid)
    return [dispatcher, *dispatcher.children(recursive=True)]


def wait_until_gone(*pids):
    wait_for(lambda: not any(map(is_alive, pids)), f"processes {pids} to end")
