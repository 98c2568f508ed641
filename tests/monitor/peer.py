"""A process of another release, which evaluates each line of its input and prints the result.

It runs on the code of its working directory: release 0.1.0, or a copy of this one.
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


def fold_unchecked():
    """A fold by 0.1.0 without its usual look at the triggers."""
    with maintenance._folder():
        fold = folding.Fold(status.read_status())
        fold.take_log()
        fold.finish()


if __name__ == "__main__":
    django.setup()
    import jobs
    from jobs import monitor

    assert Path(jobs.__file__).is_relative_to(Path.cwd()), jobs.__file__
    if Path("jobs/index").exists():
        from jobs.index import folding, maintenance, status, triggers
        from jobs.index.reader import current_reader
    else:
        from jobs.monitor.index import folding, status, triggers  # noqa: F401
        from jobs.monitor.index import upkeep as maintenance
        from jobs.monitor.index.view import current_view as current_reader

    for line in sys.stdin:
        print(json.dumps(eval(line), default=str), flush=True)
