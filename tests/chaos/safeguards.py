"""Ways to take one safeguard out of a worker, each of which the checker must notice."""

import os
import signal
from contextlib import suppress
from datetime import timedelta
from pkgutil import resolve_name
from unittest import mock


def _replace(name, value):
    mock.patch(name, value).start()


def _stale_owner_guard():
    guard = " AND job.state = 'running' AND job.attempts = given.attempt"
    statement = resolve_name(name := "jobs.store.postgres.attempts.FINISH_ATTEMPTS")
    assert guard in statement
    _replace(name, statement.replace(guard, ""))


def _free_shared_loss():
    lost = resolve_name("jobs.core.lifecycle.lost_with_executor")
    _replace(
        "jobs.core.lifecycle.lost_with_executor",
        lambda budget, **given: lost(budget, **given | {"was_alone": True}),
    )


def _wait_before_recovery():
    for name in ("CONFIRM", "CONFIRM_AFTER_OUTAGE"):
        _replace(f"jobs.worker.dispatcher.recovery.{name}", 0)
    # The owners must not win the race by luck.
    _replace("jobs.worker.dispatcher.loop.Outage.failed", lambda outage, error: 4)


def _patience_with_silence():
    def is_wedged(executor, now, options):
        return executor.is_silent(now) and not executor.isolated

    _replace("jobs.worker.dispatcher.supervision.is_wedged", is_wedged)


def _stall_allowance():
    _replace("jobs.worker.executor.timeouts.StallMeter.total", lambda meter, now: 0)


def _subprocess_kill():
    def kill(pid):
        with suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)

    _replace("jobs.worker.launcher.kill_with_subprocesses", kill)


def _exit_with_dispatcher():
    for module in ("launcher", "executor.process"):
        _replace(f"jobs.worker.{module}.kill_with_subprocesses", lambda pid: signal.pause())


def _memory_limit():
    _replace("jobs.worker.dispatcher.executor_handle.ExecutorHandle.memory", lambda executor: 0)


def _limit_count():
    _replace("jobs.limits.lines.Use.room", lambda use, limit: 1000)


def _place_until_stopped():
    name = "jobs.worker.dispatcher.executor_handle.ExecutorHandle.time_out"
    time_out = resolve_name(name)

    def at_once(executor, assignment, stack):
        assignment.claim = assignment.claim._replace(is_admitted=False)
        return time_out(executor, assignment, stack)

    _replace(name, at_once)


def _freeing():
    move = resolve_name(name := "jobs.store.waiting.move")
    _replace(name, lambda moves: move(each for each in moves if each.old != "limit"))


def _wait_for_members():
    due = resolve_name(name := "jobs.store.settling._due")
    _replace(name, lambda batch, _: due(batch, batch.work != "running"))


def _move_to_next_tick():
    first_after = resolve_name("jobs.schedules.cron.Cron.first_after")
    _replace(
        "jobs.schedules.cron.Cron.first_after",
        lambda cron, moment: first_after(cron, moment - timedelta(seconds=1)),
    )


REMOVALS = {
    "stale-owner-guard": _stale_owner_guard,
    "free-shared-loss": _free_shared_loss,
    "wait-before-recovery": _wait_before_recovery,
    "patience-with-silence": _patience_with_silence,
    "stall-allowance": _stall_allowance,
    "subprocess-kill": _subprocess_kill,
    "exit-with-dispatcher": _exit_with_dispatcher,
    "memory-limit": _memory_limit,
    "limit-count": _limit_count,
    "place-until-stopped": _place_until_stopped,
    "freeing": _freeing,
    "wait-for-members": _wait_for_members,
    "move-to-next-tick": _move_to_next_tick,
}
