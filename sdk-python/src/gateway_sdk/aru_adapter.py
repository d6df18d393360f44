"""Runs a plugin written for Aru on the SDK's own registry."""

from __future__ import annotations

import inspect
from collections.abc import Awaitable, Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import partial

from aru.plugins import HookEvent, Hooks, PluginInput

from .capabilities.interceptors import EVENTS, Event
from .capabilities.observers import Observation
from .errors import print_trace, require_known
from .plugin import Plugin

_RENAMED = {"session.compact.before": "session.compact"}
_NEVER_FIRED = ("config", "tool.execute.failure")
# For a built-in tool, Aru's category of permission and the argument that is its subject.
_PERMISSIONS = {
    "bash": ("bash", "command"),
    "read_file": ("read", "path"),
    "write_file": ("write", "path"),
}

_Handler = Callable[[HookEvent], object]


def adapt(factory: Callable[..., object]) -> Plugin:
    plugin = Plugin()

    async def register_later(hooks: Awaitable[object]) -> None:
        _register(plugin, await hooks)

    @plugin.setup
    def load() -> Awaitable[None] | None:
        context = PluginInput(directory=str(plugin.data_dir), config=plugin.config)
        hooks = factory(context, plugin.config)
        if inspect.isawaitable(hooks):
            return register_later(hooks)
        _register(plugin, hooks)
        return None

    return plugin


def _register(plugin: Plugin, hooks: object) -> None:
    if not isinstance(hooks, Hooks):
        raise TypeError(f"plugin(ctx, options) must return Hooks, not {type(hooks).__name__}")
    for name, function in hooks.tools.items():
        plugin.tool(name=name)(function)
    observers = 0
    for name, handler in hooks.handlers:
        require_known("hook", name, (*EVENTS, *_RENAMED, "event", *_NEVER_FIRED))
        if name in _NEVER_FIRED:
            plugin.log.warning(f"Aru's {name!r} hook never fires here, so its handler is unused")
        elif name == "event":
            observers += 1
            observer = "event" if observers == 1 else f"event_{observers}"
            plugin.observer(name=observer)(partial(_observe, handler))
        else:
            plugin.interceptor(_RENAMED.get(name, name))(partial(_intercept, name, handler))


def _intercept(name: str, handler: _Handler, event: Event) -> Awaitable[None] | None:
    return _run(handler, HookEvent(name, event.data), partial(_as_in_aru, event))


def _observe(handler: _Handler, seen: Observation) -> Awaitable[None] | None:
    return _run(handler, HookEvent("event", seen.payload | {"event_type": seen.event}), _forgiven)


def _run(
    handler: _Handler, event: HookEvent, guard: Callable[[], AbstractContextManager[None]]
) -> Awaitable[None] | None:
    """Run a handler, plain or async, inside `guard`."""

    async def finish(outcome: Awaitable[object]) -> None:
        with guard():
            await outcome

    outcome = None
    with guard():
        outcome = handler(event)
    return finish(outcome) if inspect.isawaitable(outcome) else None


@contextmanager
def _forgiven() -> Iterator[None]:
    """Aru logs a handler's error and goes on, where the gateway would disable the observer."""
    try:
        yield
    except Exception as error:
        print_trace(error)


@contextmanager
def _as_in_aru(event: Event) -> Iterator[None]:
    """While a handler runs, fields read as they do in Aru and `PermissionError` blocks."""
    translated = _translate(event)
    originals = {field: event.data.get(field) for field in translated}
    event.data.update(translated)
    try:
        yield
    except PermissionError as refusal:
        event.block(str(refusal))
    event.data.update(originals)


def _translate(event: Event) -> dict[str, object]:
    """The fields to which Aru gives other values than the gateway does."""
    data = event.data
    if event.name == "permission.ask" and data.get("category") in _PERMISSIONS:
        category, argument = _PERMISSIONS[data["category"]]
        return {"category": category, "subject": (data.get("args") or {}).get(argument, "")}
    return {"tool_name": data["short_name"]} if data.get("short_name") else {}
