"""Hooks: functions that rewrite text on its way in or out."""

from __future__ import annotations

import re
from collections.abc import Awaitable, Callable, Sequence
from functools import cached_property
from typing import Any

from ..context import Context
from ..errors import ProtocolError
from ..wire.request import Json, Method, Request, settle
from . import Capability, Named

STAGES = ("inbound", "outbound", "tool_result", "learn")


class HookCall:
    """One text to rewrite. `map` gives the real value of each token in the session so far."""

    def __init__(self, request: Request) -> None:
        self.text: str = request.required("text", str)
        self.stage: str = request.required("stage", str)
        self.settings: dict[str, Any] = request.optional("settings", dict)
        self.ctx = Context(request)
        try:
            self.map: dict[str, str] = {
                entry["fake"]: entry["real"] for entry in request.optional("map", list)
            }
        except (KeyError, TypeError):
            raise ProtocolError("each entry of `map` must hold `fake` and `real`") from None
        self._known = dict(self.map)
        self._tokens = {real: fake for fake, real in self.map.items()}
        self._last_numbers: dict[str, int] = {}

    def conceal(self, real: str, kind: str) -> str:
        """A token such as `[EMAIL_1]`, which the gateway turns back into `real` when needed."""
        while real not in self._tokens:
            number = self._last_numbers[kind] = self._last_numbers.get(kind, 0) + 1
            token = f"[{kind}_{number}]"
            if token not in self.map and token not in self._lookalikes:
                self.map[token] = real
                self._tokens[real] = token
        return self._tokens[real]

    @cached_property
    def _lookalikes(self) -> set[str]:
        """Text that reads like a token already, and would be restored along with a real one."""
        return set(re.findall(r"\[[^\[\]]*\]", self.text))


Hook = Callable[[HookCall], str | Awaitable[str]]


class Hooks(Capability):
    key = "hooks"

    def __init__(self) -> None:
        self._hooks = Named[tuple[Hook, Sequence[str]]]("hook")

    def add(self, name: str, hook: Hook, stages: Sequence[str]) -> None:
        self._hooks.add(name, (hook, stages))

    def declare(self) -> list[object]:
        return [{"name": name, "stages": stages} for name, (_, stages) in self._hooks.items()]

    def methods(self) -> dict[str, Method]:
        return {"hook/run": self._run}

    async def _run(self, request: Request) -> Json:
        hook, _ = self._hooks.named_by(request)
        call = HookCall(request)
        text = await settle(hook(call))
        if not isinstance(text, str):
            raise TypeError(f"a hook must return the text, not {type(text).__name__}")
        added = [
            {"fake": fake, "real": real}
            for fake, real in call.map.items()
            if fake not in call._known
        ]
        return {"text": text, "map": added} if added else {"text": text}
