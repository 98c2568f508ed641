"""Importing a task's module on the main thread, where it can do all that it could in a script."""

from concurrent.futures import Future
from queue import SimpleQueue

from jobs.client import registry
from jobs.client.registry import Handler


class Importer:
    def __init__(self) -> None:
        self._requests: SimpleQueue[tuple[str, Future[Handler | None]] | None] = SimpleQueue()
        self._imported: set[str] = set()

    def find(self, wire_name: str) -> Handler | None:
        """``registry.find``, for any other thread."""
        if registry.declared(wire_name) or wire_name in self._imported:
            return registry.find(wire_name)
        self._requests.put((wire_name, reply := Future[Handler | None]()))
        if handler := reply.result():
            self._imported.add(wire_name)
        return handler

    def serve(self) -> None:
        while request := self._requests.get():
            wire_name, reply = request
            try:
                reply.set_result(registry.find(wire_name))
            except BaseException as error:
                reply.set_exception(error)

    def close(self) -> None:
        self._requests.put(None)
