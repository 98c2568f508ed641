"""Limiting guesses of a password. The count is in the database, so all processes share it."""

from datetime import timedelta

from django.utils.crypto import salted_hmac

from jobs import db
from jobs.models import SignInTry

WINDOW = timedelta(minutes=5)
# The second is higher, so that one stranger's guesses do not lock the real user out.
MAX_PER_ADDRESS, MAX_IN_ALL = 5, 25


def may_try(name: str, address: str) -> bool:
    """Count a try before its password is checked, so that tries at the same moment count too."""
    name, address, now = _digest(name), _digest(address), db.now()
    with db.writing():
        SignInTry.objects.filter(at__lt=now - WINDOW).delete()
        this = SignInTry.objects.create(name=name, address=address, at=now)
    tries = SignInTry.objects.filter(name=name)
    if tries.filter(address=address).count() <= MAX_PER_ADDRESS and tries.count() <= MAX_IN_ALL:
        return True
    with db.writing():
        tries.filter(id=this.id).delete()
    return False


def forget_tries(name: str, address: str) -> None:
    with db.writing():
        SignInTry.objects.filter(name=_digest(name), address=_digest(address)).delete()


def _digest(text: str) -> str:
    return salted_hmac(__name__, ascii(text), algorithm="sha256").hexdigest()
