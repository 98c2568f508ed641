"""Keeping a host project's test run out of its real database.

Django's guards do not reach the recorder's thread, which also outlives the test databases.
"""

import sys

from jobs import db

_has_run = False


def is_running() -> bool:
    """Whether Django's test environment is set up, as its runner and pytest-django do, or was."""
    global _has_run
    if utils := sys.modules.get("django.test.utils"):
        _has_run |= hasattr(getattr(utils, "_TestState", None), "saved_data")
    return _has_run


def would_reach_real_database() -> bool:
    """True in a test run that has no test database, or has destroyed it."""
    return is_running() and not db.is_test_database()


def may_record() -> bool:
    """Only a test that may commit is recorded. A ``TestCase`` could not roll our rows back."""
    blocks = db.connection().atomic_blocks
    is_rolled_back = any(getattr(block, "_from_testcase", False) for block in blocks)
    return not (is_rolled_back or would_reach_real_database())
