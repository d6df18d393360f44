"""What the author of a channel works with."""

from __future__ import annotations

import json
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Webhook:
    """An HTTP request from the platform. `config` is the connection's; `body` is as it was sent."""

    config: dict[str, Any]
    headers: list[tuple[str, str]]
    query: list[tuple[str, str]]
    body: bytes

    def header(self, name: str) -> str | None:
        """The first header of that name, in any case."""
        return next((value for key, value in self.headers if key.lower() == name.lower()), None)

    def param(self, name: str) -> str | None:
        """The first query parameter of that name."""
        return next((value for key, value in self.query if key == name), None)

    def json(self) -> Any:
        return json.loads(self.body)


@dataclass(frozen=True)
class Message:
    """A message to answer. The reply goes to `conversation`; `sender` defaults to it."""

    id: str | int
    conversation: str | int
    text: str
    sender: str | int | None = None


@dataclass(frozen=True)
class Inbound:
    """Messages, and the conversations that a person has taken over."""

    messages: Sequence[Message] = ()
    paused: Sequence[str | int] = ()


@dataclass(frozen=True)
class Response:
    """The HTTP response to a webhook."""

    status: int = 200
    body: str | bytes = b""
    headers: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Delivery:
    """A reply to send. `key` is the same on every retry."""

    config: dict[str, Any]
    to: str
    key: str
    text: str


Parsed = Sequence[Message] | Inbound


class Channel(ABC):
    """A messaging platform that calls a webhook. Any method may be async."""

    @abstractmethod
    def authenticate(self, webhook: Webhook, /) -> bool | Awaitable[bool]:
        """Whether the platform sent this. If not, nothing else is called."""

    @abstractmethod
    def parse(self, webhook: Webhook, /) -> Parsed | Awaitable[Parsed]:
        """The messages in a webhook."""

    @abstractmethod
    def deliver(self, delivery: Delivery, /) -> Awaitable[None] | None:
        """Send a reply. The gateway tries again if this raises."""

    def respond(self, webhook: Webhook, /) -> Response | Awaitable[Response | None] | None:
        """The response that the platform expects, if a bare acknowledgement will not do."""
        return None

    def verify(self, webhook: Webhook, /) -> str | Awaitable[str | None] | None:
        """The challenge to echo for the platform's GET handshake, or `None` to refuse it."""
        return None
