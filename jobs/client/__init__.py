"""Declaring job types and enqueueing jobs."""
