"""What docs/batches.md promises. Unlike the store, it forgets no member."""

from dataclasses import dataclass, field

MEANING = {"scheduled": "running", "dead_lettered": "failed"}


@dataclass(eq=False)
class Batch:
    name: str
    waiting: dict
    """The callbacks that are not enqueued yet, by name."""
    role: str | None = None
    """The callback that led to it, as for a job."""
    jobs: list = field(default_factory=list)
    inner: list = field(default_factory=list)
    is_cancelled: bool = False

    def state(self, *, for_triggers=False):
        members = [(job.role, MEANING.get(job.state, job.state)) for job in self.jobs]
        members += [(batch.role, batch.state()) for batch in self.inner]
        states = {state for role, state in members if not (for_triggers and role)}
        if self.is_cancelled and "on_success" in self.waiting:
            states.add("cancelled")
        return next((s for s in ("running", "failed", "cancelled") if s in states), "succeeded")

    def within(self, *, with_clean_up=True):
        """Inner ones come first."""
        for batch in self.inner:
            if with_clean_up or batch.role != "on_finish":
                yield from batch.within(with_clean_up=with_clean_up)
        yield self

    def stored(self, model):
        return [job for b in self.within() for job in b.jobs if job.id in (None, *model.jobs)]

    def due(self):
        state = self.state(for_triggers=True)
        triggers = {"on_success": state == "succeeded", "on_finish": state != "running"}
        return [name for name in self.waiting if triggers[name]]
