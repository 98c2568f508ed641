"""Schedules: their declarations in code, their rows, and firing their ticks."""
