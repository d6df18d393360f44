"""Interceptors: functions that change or block what the gateway is about to do."""

from __future__ import annotations

import json
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NoReturn

from ..context import Context
from ..errors import print_trace
from ..wire.encoding import to_json
from ..wire.request import Json, Method, Request, settle
from . import Capability

EVENTS = (
    "tool.execute.before",
    "tool.execute.after",
    "tool.definition",
    "shell.env",
    "permission.ask",
    "chat.message",
    "chat.messages.transform",
    "chat.system.transform",
    "chat.params",
    "command.execute.before",
    "session.compact",
)


class _Blocked(BaseException):
    """Not an `Exception`, so that a handler's own `except` clause cannot undo a block."""


@dataclass
class Event:
    """Something about to happen. Change `data` to alter it."""

    name: str
    data: dict[str, Any]
    ctx: Context

    def block(self, reason: str) -> NoReturn:
        """Stop the action, this handler and those after it."""
        raise _Blocked(reason)


Interceptor = Callable[[Event], object]


class Interceptors(Capability):
    key = "interceptors"

    def __init__(self) -> None:
        self._chains: dict[str, list[Interceptor]] = {}

    def add(self, event: str, interceptor: Interceptor) -> None:
        self._chains.setdefault(event, []).append(interceptor)

    def declare(self) -> list[object]:
        return list(self._chains)

    def methods(self) -> dict[str, Method]:
        return {"interceptor/run": self._run}

    async def _run(self, request: Request) -> Json:
        name = request.required("event", str)
        context = Context(request)
        # Each handler works on a copy, so one that fails halfway leaves no change behind.
        original = current = to_json(request.required("data", dict))
        for interceptor in self._chains.get(name, ()):
            event = Event(name, json.loads(current), context)
            try:
                await settle(interceptor(event))
                current = to_json(event.data)
            except _Blocked as blocked:
                return {"block": str(blocked) or "blocked by an interceptor"}
            except Exception as error:
                print_trace(error)
        return {} if current == original else {"data": json.loads(current)}
