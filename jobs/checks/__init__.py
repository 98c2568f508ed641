"""System checks: each names what a host project is missing."""

from jobs.checks import database, project

__all__ = ["database", "project"]
