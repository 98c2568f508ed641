import asyncio

import procrastinate

from tests.benchmarks.contenders import meter


async def no_op(sent):
    await meter.work_async(sent)


class Procrastinate:
    """With an async handler, which it runs faster than a plain one."""

    def __init__(self, url):
        self.app = procrastinate.App(connector=procrastinate.PsycopgConnector(conninfo=url))
        self.task = self.app.task(name="no-op")(no_op)

    def connect(self):
        self.app.open()

    def install(self):
        self.app.schema_manager.apply_schema()

    def enqueue(self, sent):
        self.task.defer(sent=sent)

    def enqueue_many(self, count):
        if not meter.KEYS:
            self.task.batch_defer(*[{"sent": 0}] * count)
            return
        for _ in range(count):
            self.task.configure(lock=str(meter.next_key())).defer(sent=0)

    def work(self, concurrency=None):
        asyncio.run(self._work({"concurrency": concurrency} if concurrency else {}))

    async def _work(self, tuning):
        async with self.app.open_async():
            await self.app.run_worker_async(**tuning)


if __name__ == "__main__":
    meter.main(Procrastinate)
