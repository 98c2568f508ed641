from datetime import timedelta
from pathlib import Path

from jobs import Permanent, job

BROKEN = {"card", "address"}


@job("failures-charge", max_attempts=2, backoff=lambda failures: timedelta(0))
def charge(missing):
    if missing == "card" and missing in BROKEN:
        return {}["card"]
    if missing == "address" and missing in BROKEN:
        return {}["address"]
    return None


@job("failures-flood")
def flood(number):
    raise type(f"Error{number}", (Permanent,), {})


@job("failures-fetch", max_attempts=1)
def fetch(path):
    return Path(path).read_text()
