"""The names that an Aru plugin imports. `gateway_sdk.aru_adapter` gives them their effect."""

from __future__ import annotations

from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, TypeVar

__all__ = ["HookEvent", "Hooks", "PluginInput"]

Handler = TypeVar("Handler", bound=Callable[..., object])

# The adapter sets these around each handler and tool, as one process serves every conversation.
current_agent = ContextVar[str | None]("agent", default=None)
current_session = ContextVar[str | None]("session", default=None)


@dataclass
class PluginInput:
    """What a plugin's factory is told. `directory` is the plugin's writable folder."""

    directory: str
    config: dict[str, Any] = field(default_factory=dict)

    @property
    def agent(self) -> str | None:
        """Inside a handler or a tool, the name of the agent that it runs for."""
        return current_agent.get()

    @property
    def session(self) -> str | None:
        """Inside a handler or a tool, the name of the session that it runs for."""
        return current_session.get()


class HookEvent:
    """An event whose fields are attributes, and also the items of `data`. Absent ones are None."""

    hook: str
    data: dict[str, Any]

    def __init__(self, hook: str, data: dict[str, Any]) -> None:
        vars(self).update(hook=hook, data=data)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return self.data.get(name)

    def __setattr__(self, name: str, value: Any) -> None:
        if name == "data":
            # The adapter reads the dict that it passed in, so that one has to change.
            replacement = dict(value)
            self.data.clear()
            self.data.update(replacement)
        else:
            self.data[name] = value

    def __repr__(self) -> str:
        return f"HookEvent({self.hook!r}, {self.data!r})"


class Hooks:
    """A plugin's handlers, in the order that they run, and its tools by name."""

    def __init__(self) -> None:
        self.tools: dict[str, Callable[..., object]] = {}
        self.handlers: list[tuple[str, Callable[[HookEvent], object]]] = []

    def on(self, event: str) -> Callable[[Handler], Handler]:
        def register(handler: Handler) -> Handler:
            self.handlers.append((event, handler))
            return handler

        return register
