"""Prints pip constraints that hold each direct dependency at the lowest version that is allowed."""

import re
import tomllib
from pathlib import Path

# Celery's oldest release needs its own dependencies held back too, and is tested apart.
LEFT_OUT = {"dev", "celery"}


def floors(project):
    """``name==version`` for the dependencies and the extras."""
    extras = [
        each for name, each in project["optional-dependencies"].items() if name not in LEFT_OUT
    ]
    for requirement in (r for group in (project["dependencies"], *extras) for r in group):
        found = re.match(r"([\w.-]+)(?:\[.*\])?>=([\w.]+)", requirement)
        if not found:
            raise ValueError(f"{requirement!r} must start with its lowest version: name>=1.2")
        yield f"{found[1]}=={found[2]}"


if __name__ == "__main__":
    project = tomllib.loads((Path(__file__).parent.parent / "pyproject.toml").read_text())
    print(*floors(project["project"]), sep="\n")
