"""Signals. An error in a receiver is logged and does not affect the job."""

from django.dispatch import Signal

job_dead_lettered = Signal()
"""Sent with ``job``, a ``JobSnapshot``, after the commit that made it a dead letter."""

alert_changed = Signal()
"""Sent with an alert's ``name``, a ``value`` of its key or ``None``, and ``firing``."""
