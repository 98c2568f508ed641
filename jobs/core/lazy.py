"""Lets a package that needs Django's models be imported before they have loaded."""

from collections.abc import Callable
from importlib import import_module
from importlib.util import find_spec


def public_names(package: str) -> Callable[[str], object]:
    """A module ``__getattr__`` that serves the names of ``<package>.public`` on first use."""

    def lookup(name: str) -> object:
        # `from package import submodule` asks here first, and must fall through to the import.
        if (name.startswith("_") and name != "__all__") or find_spec(f"{package}.{name}"):
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        value = getattr(import_module(f"{package}.public"), name)
        setattr(import_module(package), name, value)
        return value

    return lookup
