"""The one event loop that all async handlers share. Importing this module starts it."""

from __future__ import annotations

import asyncio
import threading
from collections import deque
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any, Protocol


class Owner(Protocol):
    """What a task runs for: a request, or a persistent channel's connection."""

    def on_cancel(self, watcher: Callable[[], object]) -> object: ...


Finished = Callable[[Any, BaseException | None], None]

_loop = asyncio.new_event_loop()
_tasks: set[asyncio.Task[None]] = set()  # The loop itself holds tasks only weakly.
_arrivals: deque[tuple[Awaitable[object], Owner, Finished]] = deque()
_woken = False


def run(awaitable: Awaitable[object], owner: Owner, finished: Finished) -> None:
    """Await something for its owner, and pass its value or error to `finished`."""
    global _woken
    _arrivals.append((awaitable, owner, finished))
    if not _woken:  # Waking the loop is a system call, so a burst of calls shares one.
        _woken = True
        _loop.call_soon_threadsafe(_start_arrivals)


def _start_arrivals() -> None:
    global _woken
    _woken = False
    while _arrivals:
        _start(*_arrivals.popleft())


def _start(awaitable: Awaitable[object], owner: Owner, finished: Finished) -> None:
    task = _loop.create_task(_watch(awaitable, finished))
    _tasks.add(task)
    task.add_done_callback(_tasks.discard)
    owner.on_cancel(partial(_loop.call_soon_threadsafe, task.cancel))


async def _watch(awaitable: Awaitable[object], finished: Finished) -> None:
    try:
        value = await awaitable
    except BaseException as error:  # Left alone, a handler's SystemExit would stop the loop.
        finished(None, error)
    else:
        finished(value, None)


threading.Thread(target=_loop.run_forever, name="gateway-async", daemon=True).start()
