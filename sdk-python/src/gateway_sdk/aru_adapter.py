"""Runs a plugin written for Aru on the SDK's own registry."""

from __future__ import annotations

import inspect
from collections.abc import Awaitable, Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import partial, wraps

from aru.plugins import HookEvent, Hooks, PluginInput, current_agent, current_session

from .capabilities.interceptors import EVENTS, Event
from .capabilities.observers import Observation
from .context import Context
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
_CONTEXT = inspect.Parameter(
    "_context", inspect.Parameter.POSITIONAL_OR_KEYWORD, annotation=Context
)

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
        plugin.tool(name=name)(_with_context(function))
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


def _with_context(function: Callable[..., object]) -> Callable[..., object]:
    """The same tool, but one that the SDK gives its call's context."""

    @wraps(function.func if isinstance(function, partial) else function)
    def tool(**args: object) -> object:
        context = next(value for value in args.values() if isinstance(value, Context))
        args.pop(
            _CONTEXT.name, None
        )  # A context parameter of the function's own replaces this one.
        return _run(partial(function, **args), context, nullcontext)

    signature = inspect.signature(function)
    parameters = sorted([_CONTEXT, *signature.parameters.values()], key=lambda each: each.kind)
    vars(tool)["__signature__"] = signature.replace(parameters=parameters)
    return tool


def _intercept(name: str, handler: _Handler, event: Event) -> object:
    handle = partial(handler, HookEvent(name, event.data))
    return _run(handle, event.ctx, partial(_as_in_aru, event))


def _observe(handler: _Handler, seen: Observation) -> object:
    handle = partial(handler, HookEvent("event", seen.payload | {"event_type": seen.event}))
    return _run(handle, seen.ctx, _forgiven)


def _run(
    work: Callable[[], object], context: Context, guard: Callable[[], AbstractContextManager[None]]
) -> object:
    """Run a handler or a tool, plain or async, inside `guard`."""

    async def finish(outcome: Awaitable[object]) -> object:
        with _serving(context), guard():
            return await outcome

    outcome = None
    with _serving(context), guard():
        outcome = work()
    return finish(outcome) if inspect.isawaitable(outcome) else outcome


@contextmanager
def _serving(context: Context) -> Iterator[None]:
    agent, session = current_agent.set(context.agent), current_session.set(context.session)
    try:
        yield
    finally:
        current_agent.reset(agent)
        current_session.reset(session)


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
