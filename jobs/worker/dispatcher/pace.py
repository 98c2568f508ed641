"""How many jobs to claim ahead, judged by what jobs of their types have just taken."""

from collections import defaultdict
from collections.abc import Collection, Sequence

from jobs.store.results import AttemptResult

# Seconds of work that a worker holds beyond its slots. A type is short if its jobs take less.
HORIZON = 0.03
MOST_PER_EXECUTOR = 400


class Pace:
    def __init__(self, slots: int, executors: int) -> None:
        self.short_types: list[str] = []
        self.ahead = 0
        self._slots, self._most = slots, MOST_PER_EXECUTOR * executors
        self._seconds: dict[str, float] = {}
        self._lately = 0.0

    def note(self, results: Sequence[AttemptResult], limited_types: Collection[str]) -> None:
        """Limited jobs are never claimed ahead, so a claim for more of them would be wasted."""
        times = defaultdict(list)
        for result in results:
            if result.began_at and result.ended_at and result.wire_name not in limited_types:
                times[result.wire_name].append(result.ended_at - result.began_at)
        for name, each in times.items():
            mean = sum(each) / len(each)
            self._seconds[name] = (self._seconds.get(name, mean) + mean) / 2
        self.short_types = [name for name, seconds in self._seconds.items() if seconds < HORIZON]
        short = [name for name in times if self._seconds[name] < HORIZON]
        count = sum(len(times[name]) for name in short)
        # It grows with the short jobs that really come, and starts again once one was late.
        is_late = any(result.transition.is_unstarted for result in results)
        self._lately = 0 if is_late else self._lately * 0.75 + count
        seconds = sum(self._seconds[name] * len(times[name]) for name in short)
        fitting = self._slots * HORIZON * count / seconds if seconds else self.ahead
        self.ahead = int(min(fitting, 2 * max(self._lately - 2, 0), self._most))
