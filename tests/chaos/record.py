"""The file in which the workers' processes note what they really did, outside the database."""

import os
import time
from collections import defaultdict
from contextlib import suppress

import psutil

PATH = "BACKWAVE_CHAOS_RECORD"
DISPATCHER = "BACKWAVE_CHAOS_DISPATCHER"

FINAL_STATES = {"returned": "succeeded", "jobs.Permanent": "dead_lettered"}


def note_event(context, event):
    _append(event, context.job_id, context.attempt, os.environ[DISPATCHER], os.getpid())


def note_key(context, kind, key):
    """Call it before the attempt's first event."""
    _append("key", kind, key, context.job_id)


def note_fact(context, event, name):
    """For the jobs that ``side_work`` checks."""
    _append("fact", event, name, context.job_id)


def note_process(role, pid, job_id=0):
    _append("process", role, pid, job_id, time.time())


def _append(*words):
    # One short append is atomic, and survives the death of its process.
    file = os.open(os.environ[PATH], os.O_WRONLY | os.O_APPEND)
    os.write(file, " ".join(map(str, words)).encode() + b"\n")
    os.close(file)


class Record:
    """What the file said at the last ``read``."""

    def __init__(self, path):
        path.touch()
        os.environ[PATH] = str(path)
        self.events = defaultdict(dict)  # By job, and then by attempt.
        self.running = {}  # By job: its attempt, dispatcher and executor.
        self.last_ended = defaultdict(int)  # By job: the number of an attempt.
        self.finished = set()  # Without the jobs of ticks, which the run did not enqueue.
        self.keys = defaultdict(dict)  # By kind, and then by job.
        self.limited_events = []  # In the order in which they happened.
        self.facts = []  # Likewise.
        self._processes = []
        self._path = path
        self._position = 0

    def read(self):
        with self._path.open("rb") as file:
            file.seek(self._position)
            text = file.read()
        text = text[: text.rfind(b"\n") + 1]
        self._position += len(text)
        for event, *words in map(str.split, text.decode().splitlines()):
            if event == "process":
                role, pid, job_id, at = words
                self._processes.append((role, int(pid), int(job_id), float(at)))
            elif event == "fact":
                self.facts.append(tuple(words))
            elif event == "key":
                kind, key, job_id = words
                self.keys[kind][int(job_id)] = key
            else:
                self._add(event, *map(int, words))

    def running_on(self, pid):
        """The attempt of each job that runs on this dispatcher or executor."""
        return {id: number for id, (number, *pids) in self.running.items() if pid in pids}

    def living(self, job_id=None):
        """The noted processes that are alive, each with its role: all, or those of one job."""
        found = {}
        for role, pid, noted_for, at in self._processes:
            if job_id in (None, noted_for):
                with suppress(psutil.NoSuchProcess):
                    process = psutil.Process(pid)
                    # A younger process has only inherited the id. Start times are off by up to 1 s.
                    if process.create_time() < at + 2 and process.status() != psutil.STATUS_ZOMBIE:
                        found[process] = role
        return found

    def _add(self, event, id, number, dispatcher, executor):
        self.events[id].setdefault(number, []).append(event)
        if id in self.keys["account"]:
            self.limited_events.append((event, id, number))
        if event == "started":
            self.running[id] = number, dispatcher, executor
            return
        if event == "alive":
            return
        self.running.pop(id, None)
        self.last_ended[id] = max(self.last_ended[id], number)
        if event in FINAL_STATES and id not in self.keys["tick"]:
            self.finished.add(id)
