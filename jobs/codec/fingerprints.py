"""Fingerprints: one short, stable name for each way in which a job type fails.

They are stored, so any change to what is hashed splits every failure's history in two.
"""

import hashlib
import linecache
import traceback

from jobs.codec.application_code import is_application_frame
from jobs.codec.tracebacks import traceback_of
from jobs.core.fields import FINGERPRINT_LENGTH
from jobs.core.lifecycle import Origin
from jobs.errors import failures_in

MAX_LOCATION_LENGTH = 300
OTHER_ERRORS = "jobs.OtherErrors"
"""The error type of the one failure that takes the rest of a flood of new fingerprints."""


def fingerprint_of(wire_name: str, error_type: str, origin: Origin | None = None) -> str:
    return _hash(wire_name, error_type, origin.digest if origin else "")


def naming_error(error: BaseException, handler_module: str) -> BaseException:
    """The error that names a failure. Of several, the same one whatever their order and number."""

    def rank(each: BaseException) -> tuple[bool, Origin, str]:
        origin = origin_of(each, handler_module)
        return origin is None, origin or Origin("", ""), type(each).__qualname__

    return min(failures_in(error) or [error], key=rank)


def origin_of(error: BaseException, handler_module: str) -> Origin | None:
    """Where it was raised. The exceptions that caused it play no part."""
    for frame, number in reversed(list(traceback.walk_tb(traceback_of(error)))):
        if is_application_frame(frame, handler_module):
            # A spawned process has the main module under another name.
            module = str(frame.f_globals.get("__name__")).replace("__mp_main__", "__main__")
            location = f"{module}:{_function_name(frame.f_code.co_qualname)}"
            line = linecache.getline(frame.f_code.co_filename, number or 0, frame.f_globals)
            return Origin(location[-MAX_LOCATION_LENGTH:], _hash(location, *line.split()))
    return None


def _function_name(qualified_name: str) -> str:
    """Without ``<listcomp>`` and its kin, which have no frame of their own from Python 3.12 on."""
    named = [part for part in qualified_name.split(".") if not part.startswith("<")]
    return ".".join(named) or qualified_name.partition(".")[0]


def _hash(*parts: str) -> str:
    text = "\0".join(parts).encode(errors="backslashreplace")
    return hashlib.sha256(text).hexdigest()[:FINGERPRINT_LENGTH]
