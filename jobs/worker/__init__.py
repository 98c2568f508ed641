"""Processes, threads, signals and the maintenance loop."""
