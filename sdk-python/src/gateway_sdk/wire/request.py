"""One request from the gateway, from its arrival to its one answer."""

from __future__ import annotations

import inspect
import types
from collections.abc import Awaitable, Callable, Coroutine, Generator
from functools import partial
from typing import TYPE_CHECKING, Any, TypeVar

from ..errors import CANCELLED, HANDLER_FAILED, ProtocolError, to_error_object
from .connection import Connection
from .encoding import to_json, to_utf8

if TYPE_CHECKING:
    from concurrent.futures import Future

T = TypeVar("T")
Json = dict[str, Any]

# A method is a coroutine that worker threads drive, not asyncio: it calls a plain handler
# directly, and awaits only `settle`, which frees the thread while an async handler runs.
Method = Callable[["Request"], Coroutine[Any, Any, Json]]

_JSON_NAMES: dict[type, str] = {
    str: "a string",
    int: "an integer",
    dict: "an object",
    list: "an array",
}


@types.coroutine
def settle(outcome: T | Awaitable[T]) -> Generator[Awaitable[T], T, T]:
    """The value of a handler's call, whether the handler is plain or async."""
    if isinstance(outcome, str) or not inspect.isawaitable(outcome):
        return outcome
    return (yield outcome)


class Request:
    """A request that is being served. Whoever takes it out of `pending` answers it."""

    cancelled = False
    # Replaces a result that cannot be sent, given the reason. Without it, the answer is an error.
    fallback: Callable[[Json, str], Json] | None = None

    def __init__(
        self, connection: Connection, pending: dict[Any, Request], identifier: object, params: Json
    ) -> None:
        self.params = params
        self.connection = connection
        self._pending = pending
        self.id = identifier
        self._watchers: list[Callable[[], object]] = []
        self._inner: set[Future[Json]] = set()
        pending[identifier] = self

    @property
    def answered(self) -> bool:
        return self._pending.get(self.id) is not self

    def required(self, key: str, kind: type[T]) -> T:
        value = self.params.get(key)
        if not isinstance(value, kind):
            raise ProtocolError(f"the parameter `{key}` must be {_JSON_NAMES[kind]}")
        return value

    def optional(self, key: str, kind: type[T]) -> T:
        """A parameter, or an empty value of its kind."""
        return kind() if self.params.get(key) is None else self.required(key, kind)

    def progress(self, text: str) -> None:
        if not self.answered:
            self.connection.notify("$/progress", {"id": self.id, "text": text})

    def on_cancel(self, watcher: Callable[[], object]) -> Callable[[], None]:
        """Call `watcher` at least once if this is, or gets, cancelled. Gives a way to stop."""
        self._watchers.append(watcher)
        if self.cancelled:
            watcher()
        return partial(self._watchers.remove, watcher)

    def adopt(self, reply: Future[Json]) -> None:
        """Give up on a request to the gateway once this one is answered."""
        self._inner.add(reply)
        reply.add_done_callback(self._inner.discard)
        if self.answered:
            reply.cancel()

    def cancel(self) -> None:
        self.fail({"code": CANCELLED, "message": "the request was cancelled"})
        self.cancelled = True
        for watcher in self._watchers[:]:
            watcher()

    def run(self, method: Method) -> None:
        if not self.cancelled:
            self._advance(method(self), None, None)

    def _advance(
        self, steps: Coroutine[Any, Any, Json], value: object, error: BaseException | None
    ) -> None:
        try:
            awaitable = self._step(steps, value, error)
        except StopIteration as end:
            self.succeed(end.value)
        except BaseException as failure:
            if not self.cancelled:
                self.fail(to_error_object(failure))
        else:
            from . import event_loop  # Importing asyncio would double a plain plugin's start-up.

            event_loop.run(awaitable, self, partial(self._resume, steps))

    def _step(
        self, steps: Coroutine[Any, Any, Json], value: object, error: BaseException | None
    ) -> Any:
        self.connection.stragglers.enter(self)
        try:
            return steps.send(value) if error is None else steps.throw(error)
        finally:
            self.connection.stragglers.leave(self)

    def _resume(
        self, steps: Coroutine[Any, Any, Json], value: object, error: BaseException | None
    ) -> None:
        # The next step may be a plain handler, which must not block the event loop.
        self.connection.workers.submit(partial(self._advance, steps, value, error))

    def succeed(self, result: Json) -> None:
        self._answer("result", result)

    def fail(self, error: Json) -> None:
        self._answer("error", error)

    def _answer(self, key: str, body: Json) -> None:
        try:
            frame = self.connection.frame({"jsonrpc": "2.0", "id": self.id, key: body})
        except Exception as problem:
            frame = self._excuse(body, f"the reply cannot be sent: {problem}")
        if not self.cancelled and self._pending.pop(self.id, None) is not None:
            if self._inner:
                for reply in self._inner.copy():
                    reply.cancel()
            self.connection.send(frame)

    def _excuse(self, body: Json, reason: str) -> bytes:
        reply: Json = {"jsonrpc": "2.0", "id": self.id}
        if self.fallback:
            reply["result"] = self.fallback(body, reason)
        else:
            reply["error"] = {"code": HANDLER_FAILED, "message": reason}
        return to_utf8(to_json(reply) + "\n")
