"""Marking failures as resolved, muted or open. No job moves."""

from jobs import db
from jobs.core.query import checked_fingerprint
from jobs.core.states import FailureStatus
from jobs.monitor.audit import FAILURE_ACTIONS
from jobs.monitor.triage.failures import load_failures
from jobs.operations import audit
from jobs.operations.values import UNNAMED, ActionRefused, Actor, actor_name, checked_reason
from jobs.store import failures


def resolve_failure(fingerprint: str, *, actor: Actor = UNNAMED, reason: str = "") -> bool:
    """It becomes regressed if an attempt that starts from now on fails this way."""
    return set_status(fingerprint, FailureStatus.RESOLVED, actor=actor, reason=reason)


def mute_failure(fingerprint: str, *, actor: Actor = UNNAMED, reason: str = "") -> bool:
    """Put it away in triage, however often it happens again."""
    return set_status(fingerprint, FailureStatus.MUTED, actor=actor, reason=reason)


def reopen_failure(fingerprint: str, *, actor: Actor = UNNAMED, reason: str = "") -> bool:
    return set_status(fingerprint, FailureStatus.OPEN, actor=actor, reason=reason)


def set_status(
    fingerprint: str,
    status: FailureStatus,
    *,
    actor: Actor,
    reason: str,
    seen: FailureStatus | None = None,
) -> bool:
    """Returns whether that changed anything. It is refused if the status is no longer ``seen``."""
    fingerprint = checked_fingerprint(fingerprint, ActionRefused)
    actor, reason = actor_name(actor), checked_reason(reason)
    with db.writing():
        failures.lock(fingerprint)
        if not (found := load_failures({fingerprint: 0})):
            raise ActionRefused(f"No failure has the fingerprint {fingerprint}.")
        if (current := found[0].status) is status:
            return False
        if seen not in (None, current):
            raise ActionRefused(f"The failure has changed since it was shown: it is now {current}.")
        failures.set_status(fingerprint, status, db.now())
        audit.add_entry(FAILURE_ACTIONS[status], actor, fingerprint=fingerprint, reason=reason)
    return True
