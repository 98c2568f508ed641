"""``python -m tests.releases`` records what this version offers and stores, for later ones."""

import json
import os
import tomllib
from pathlib import Path

import django
from django.core.management import call_command

os.environ["DJANGO_SETTINGS_MODULE"] = "tests.settings"
os.environ["BACKWAVE_TEST_DATABASE_URL"] = ""
django.setup()

from tests.releases import interface, signatures, stored  # noqa: E402
from tests.support.processes import ROOT  # noqa: E402


def write(name, record):
    """A line per entry, so that the file can be read and searched. It replaces no record."""
    path = Path(__file__).with_name(name)
    if path.exists():
        print(f"{name} exists, and is left as it is.")
        return
    sections = (
        f'"{title}": {{\n'
        + ",\n".join(f" {json.dumps(name)}: {json.dumps(entry)}" for name, entry in entries.items())
        + "\n}"
        for title, entries in record.items()
    )
    path.write_text("{\n" + ",\n".join(sections) + "\n}\n")


version = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]
call_command("migrate", verbosity=0)
stored.fill()
write(
    f"{version}.json",
    {
        "migrations": stored.migrations(),
        "interface": interface.describe(),
        "tables": stored.dump(),
        "reading": stored.read(),
    },
)
write(f"{version}.signatures.json", signatures.describe())
