"""What a handler knows about the call that it serves."""

from __future__ import annotations

from threading import Event
from typing import Literal

from .wire.request import Request

Classification = Literal["PUBLIC", "INTERNAL", "CONFIDENTIAL", "RESTRICTED"]


class Context:
    """Who is calling, and whether they still want an answer."""

    def __init__(self, request: Request) -> None:
        fields = request.optional("ctx", dict)
        self._request = request
        self.agent: str | None = fields.get("agent")
        self.project: str | None = fields.get("project")
        self.session: str | None = fields.get("session")
        self.sender: str | None = fields.get("sender")
        self.cwd: str | None = fields.get("cwd")
        self.taint: Classification = fields.get("taint") or "PUBLIC"
        self.timeout_ms: int | None = fields.get("timeout_ms")

    @property
    def cancelled(self) -> bool:
        """Whether the gateway has given up on this call."""
        return self._request.cancelled

    def wait_cancelled(self, seconds: float | None = None) -> bool:
        """Sleep until the call is cancelled (true) or the time is up (false).

        This blocks, so it is for plain handlers; an async one gets `asyncio.CancelledError`.
        """
        woken = Event()
        forget = self._request.on_cancel(woken.set)
        woken.wait(seconds)
        forget()
        return self.cancelled

    def progress(self, text: str) -> None:
        """Tell the caller how the work is going."""
        self._request.progress(text)
