"""A process of another release, which evaluates each line of its input and prints the result.

It runs on the code of its working directory: the last release, or a copy of this one.
"""

import json
import sys
from pathlib import Path

import django


def answers():
    """What the Monitor counts, and whether the index was used for it."""
    with monitor.snapshot():
        groups = monitor.get_sidebar(top=100).groups
        counts = {g.key or g.dimension: {f.value: f.count for f in g.values} for g in groups}
        return {"indexed": current_reader() is not None, "counts": counts}


if __name__ == "__main__":
    django.setup()
    import jobs
    from jobs import monitor
    from jobs.index import maintenance  # noqa: F401
    from jobs.index.reader import current_reader

    assert Path(jobs.__file__).is_relative_to(Path.cwd()), jobs.__file__

    for line in sys.stdin:
        print(json.dumps(eval(line), default=str), flush=True)
