"""Alerts: their rules, checking them, and sending their messages."""
