"""Telling the application's own code from Python's, ours and that of libraries."""

import sys
from functools import cache, lru_cache
from importlib.metadata import packages_distributions
from pathlib import PurePath
from types import FrameType

from django.conf import settings

_HIDE = "__traceback_hide__"
_LIBRARY_FOLDERS = {"site-packages", "dist-packages"}


def is_application_frame(frame: FrameType, handler_module: str) -> bool:
    """``handler_module`` is the name of the module that defines the job's handler.

    A function or module that sets ``__traceback_hide__``, as for Django's error pages, is left out.
    """
    if frame.f_globals.get(_HIDE) or _HIDE in frame.f_code.co_varnames:
        return False
    return _is_own(str(frame.f_globals.get("__name__")), frame.f_code.co_filename, handler_module)


@lru_cache(maxsize=4096)
def _is_own(module: str, path: str, handler_module: str) -> bool:
    package = module.partition(".")[0]
    # Generated code, such as a dataclass's __init__, has a path in angle brackets.
    if package == "jobs" or package in sys.stdlib_module_names or path.startswith("<"):
        return False
    if not _is_installed(path):
        return True
    # The application may itself be installed, and must give the same answers as its checkout.
    entry_points = (handler_module, settings.SETTINGS_MODULE or "")
    return any(_ships_with(package, name.partition(".")[0]) for name in entry_points)


def _ships_with(package: str, other: str) -> bool:
    if package == other:
        return True
    if not _is_installed(getattr(sys.modules.get(other), "__file__", None) or ""):
        return False
    return not {*_distributions().get(package, ())}.isdisjoint(_distributions().get(other, ()))


def _is_installed(path: str) -> bool:
    return not _LIBRARY_FOLDERS.isdisjoint(PurePath(path).parts)


_distributions = cache(packages_distributions)
