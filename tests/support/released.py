"""The files of a release, taken from this repository's history."""

import subprocess
from pathlib import Path

from tests.support.processes import ROOT

# Oldest first.
COMMITS = {
    "0.1.0": "c913295ef4cb6d60dd9a79701d05fb867230f573",
    "0.2.0": "121307a619c5efe139b4a86797b4d8162c3ddabc",
}
LATEST = list(COMMITS)[-1]


def released_checkout(folder, version=LATEST) -> Path:
    """Extract the release into a new directory under ``folder``, and return that directory.

    A process runs the released code when it has this directory first on its path.
    """
    checkout = Path(folder, f"backwave-{version}")
    checkout.mkdir(parents=True)
    archive = subprocess.run(["git", "archive", COMMITS[version]], cwd=ROOT, capture_output=True)
    assert archive.returncode == 0, (
        f"Release {version} is not in this clone. A shallow one needs `git fetch --unshallow`.\n"
        + archive.stderr.decode()
    )
    subprocess.run(["tar", "-x", "-C", checkout], input=archive.stdout, check=True)
    return checkout
