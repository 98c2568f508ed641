"""Helpers for the tests of projects that use jobs.

Once this is imported, a test's database takes the time from Python, also on PostgreSQL. So
enqueueing, draining and the Monitor all follow a clock that a test has frozen or moved.
"""

from jobs import db
from jobs.testing.capturing import CapturedJob, capture
from jobs.testing.draining import adrain, drain

__all__ = ["CapturedJob", "adrain", "capture", "drain"]

db.follows_python_clock = True
