"""The code of the last release, taken from this repository's history."""

import subprocess
from pathlib import Path

from tests.support.processes import ROOT

VERSION = "0.1.0"
COMMIT = "c913295ef4cb6d60dd9a79701d05fb867230f573"


def released_checkout(folder) -> Path:
    """Extract the release into a new directory under ``folder``, and return that directory.

    A process runs the released code when it has this directory first on its path.
    """
    checkout = Path(folder, f"backwave-{VERSION}")
    checkout.mkdir(parents=True)
    archive = subprocess.run(["git", "archive", COMMIT], cwd=ROOT, capture_output=True)
    assert archive.returncode == 0, (
        f"Release {VERSION} is not in this clone. A shallow one needs `git fetch --unshallow`.\n"
        + archive.stderr.decode()
    )
    subprocess.run(["tar", "-x", "-C", checkout], input=archive.stdout, check=True)
    return checkout
