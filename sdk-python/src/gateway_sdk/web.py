"""HTTP requests and responses, for channels and routes."""

from __future__ import annotations

import json
from base64 import b64decode, b64encode
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from .errors import ProtocolError
from .wire.encoding import to_json, to_utf8
from .wire.request import Json, Request

Pairs = list[tuple[str, str]]


@dataclass(frozen=True)
class HttpRequest:
    """What webhooks and requests to a route share. `body` is as it was sent."""

    headers: Pairs
    query: Pairs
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
class Response:
    """An HTTP response. To repeat a header, give `headers` as pairs or use `with_header`."""

    status: int = 200
    body: str | bytes = b""
    headers: Mapping[str, str] | Sequence[tuple[str, str]] = ()

    @classmethod
    def text(cls, text: str, status: int = 200) -> Response:
        return cls(status, text, {"content-type": "text/plain; charset=utf-8"})

    @classmethod
    def html(cls, markup: str, status: int = 200) -> Response:
        """A page. Pass whatever it quotes through `html.escape`."""
        return cls(status, markup, {"content-type": "text/html; charset=utf-8"})

    @classmethod
    def json(cls, value: object, status: int = 200) -> Response:
        return cls(status, to_json(value), {"content-type": "application/json"})

    @classmethod
    def redirect(cls, location: str, status: int = 302) -> Response:
        return cls(status, headers={"location": location})

    def with_header(self, name: str, value: str) -> Response:
        """A copy with one more header, beside any of the same name."""
        return replace(self, headers=[*_pairs(self), (name, value)])


def read_http(request: Request) -> tuple[Pairs, Pairs, bytes]:
    """The fields of an `HttpRequest`, in order."""
    try:
        return (
            [(name, value) for name, value in request.optional("headers", list)],
            [(name, value) for name, value in request.optional("query", list)],
            b64decode(request.optional("body", str), validate=True),
        )
    except (TypeError, ValueError):
        raise ProtocolError(
            "`headers` and `query` must be lists of [name, value], and `body` base64"
        ) from None


def write_response(response: Response) -> Json:
    if not isinstance(response, Response):
        raise TypeError(f"return a Response, such as Response.text('ok'), not {response!r:.60}")
    body = to_utf8(response.body) if isinstance(response.body, str) else response.body
    headers = [[name.lower(), str(value)] for name, value in _pairs(response)]
    fields = {"headers": headers, "body": b64encode(body).decode()}
    return {"status": response.status} | {key: value for key, value in fields.items() if value}


def _pairs(response: Response) -> Pairs:
    headers = response.headers
    return list(headers.items() if isinstance(headers, Mapping) else headers)
