"""The stored form of sensitive text: ``plain:<text>`` or ``fernet:<token>``."""

from functools import cache

from cryptography.fernet import Fernet, InvalidToken, MultiFernet

from jobs.conf import config
from jobs.errors import UndecryptableData

PLAIN = "plain:"
FERNET = "fernet:"


@cache
def _cipher(keys: tuple[str, ...]) -> MultiFernet:
    return MultiFernet([Fernet(key) for key in keys])


def seal(text: str) -> str:
    """Encrypt under the newest key, or mark as plain when there is none."""
    if keys := config().encryption_keys:
        return FERNET + _cipher(keys).encrypt(text.encode()).decode()
    return PLAIN + text


def unseal(stored: str) -> str:
    if stored.startswith(PLAIN):
        return stored.removeprefix(PLAIN)
    if not stored.startswith(FERNET):
        raise UndecryptableData("The stored value is in no known format.")
    keys = config().encryption_keys
    if not keys:
        raise UndecryptableData("The value is encrypted, and ENCRYPTION_KEYS is not set.")
    try:
        return _cipher(keys).decrypt(stored.removeprefix(FERNET).encode()).decode()
    except InvalidToken:
        raise UndecryptableData(
            "No key in ENCRYPTION_KEYS opens the value, or it is damaged."
        ) from None
