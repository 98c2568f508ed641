import asyncio

import asyncpg
import uvloop
from pgqueuer import AsyncpgDriver, Queries, QueueManager

from tests.benchmarks.contenders import meter


class PgQueuer:
    """Its concurrency is its batch size, or for jobs that wait its ``max_concurrent_tasks``."""

    def __init__(self, url):
        self.url = url
        self.run = asyncio.Runner(loop_factory=uvloop.new_event_loop).run

    def connect(self):
        self.queries = self.run(self._connect())

    def install(self):
        self.run(self.queries.install())

    def enqueue_many(self, count):
        self.run(self.queries.enqueue(["no-op"] * count, [None] * count, [0] * count))

    def work(self, concurrency=None):
        tuning = {"batch_size": concurrency} if concurrency else {}
        if meter.WORK == "async":
            tuning = {"max_concurrent_tasks": concurrency, "batch_size": concurrency // 10}
        self.run(self._work(tuning))

    async def _connect(self):
        return Queries(AsyncpgDriver(await asyncpg.connect(self.url)))

    async def _work(self, tuning):
        manager = QueueManager(await self._connect())

        @manager.entrypoint("no-op")
        async def no_op(job):
            await meter.work_async()

        await manager.run(**tuning)


if __name__ == "__main__":
    meter.main(PgQueuer)
