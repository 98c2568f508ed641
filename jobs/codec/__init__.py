"""Payloads, output, errors and logs, to and from the form in which they are stored."""
