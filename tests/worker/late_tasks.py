"""Tasks in a module that a worker imports only when it meets one."""

import os
import signal
import threading

from tests.integrations.example_tasks import task

signal.signal(signal.SIGUSR2, signal.SIG_IGN)


@task
def shared():
    return os.getpid()


@task(isolated=True)
def alone():
    return threading.current_thread() is threading.main_thread()
