"""Channels: messaging platforms that reach the gateway by webhook."""

from __future__ import annotations

from base64 import b64decode, b64encode
from json import JSONDecodeError

from ..errors import PluginError, ProtocolError
from ..messaging import Channel, Delivery, Inbound, Message, Parsed, Response, Webhook
from ..wire.encoding import to_utf8
from ..wire.request import Json, Method, Request, settle
from . import Capability, Named


class Channels(Capability):
    key = "channels"

    def __init__(self) -> None:
        self._channels = Named[Channel]("channel")
        self._declarations: list[object] = []

    def add(self, name: str, kind: type[Channel], options: Json) -> None:
        if not (isinstance(kind, type) and issubclass(kind, Channel)):
            raise TypeError(f"the channel {name!r} must be a subclass of gateway_sdk.Channel")
        self._channels.add(name, kind())
        features = ["verify"] if kind.verify is not Channel.verify else []
        self._declarations.append(_present({"name": name, "features": features, **options}))

    def declare(self) -> list[object]:
        return self._declarations

    def methods(self) -> dict[str, Method]:
        return {
            "channel/receive": self._receive,
            "channel/verify": self._verify,
            "channel/deliver": self._deliver,
        }

    async def _receive(self, request: Request) -> Json:
        channel = self._channels.named_by(request)
        webhook = _read_webhook(request)
        if not await settle(channel.authenticate(webhook)):
            return {"authenticated": False}
        try:
            response = await settle(channel.respond(webhook))
            parsed: Parsed = await settle(channel.parse(webhook))
        except (JSONDecodeError, UnicodeDecodeError) as error:
            raise PluginError(f"the body cannot be decoded: {error}", permanent=True) from error
        inbound = parsed if isinstance(parsed, Inbound) else Inbound(parsed or ())
        return _present(
            {
                "authenticated": True,
                "response": response and _write_response(response),
                "messages": [_write_message(message) for message in inbound.messages],
                "paused": [_write_id(conversation) for conversation in inbound.paused],
            }
        )

    async def _verify(self, request: Request) -> Json:
        channel = self._channels.named_by(request)
        challenge = await settle(channel.verify(_read_webhook(request)))
        return {} if challenge is None else {"challenge": str(challenge)}

    async def _deliver(self, request: Request) -> Json:
        channel = self._channels.named_by(request)
        delivery = Delivery(
            config=request.optional("config", dict),
            to=request.required("to", str),
            key=request.required("key", str),
            text=request.required("text", str),
        )
        await settle(channel.deliver(delivery))
        return {}


def _read_webhook(request: Request) -> Webhook:
    try:
        return Webhook(
            config=request.optional("config", dict),
            headers=[(name, value) for name, value in request.optional("headers", list)],
            query=[(name, value) for name, value in request.optional("query", list)],
            body=b64decode(request.optional("body", str), validate=True),
        )
    except (TypeError, ValueError):
        raise ProtocolError(
            "`headers` and `query` must be lists of [name, value], and `body` base64"
        ) from None


def _write_response(response: Response) -> Json:
    body = to_utf8(response.body) if isinstance(response.body, str) else response.body
    headers = [[name.lower(), value] for name, value in response.headers.items()]
    return _present(
        {"status": response.status, "headers": headers, "body": b64encode(body).decode()}
    )


def _write_message(message: Message) -> Json:
    if not isinstance(message.text, str):
        raise TypeError(f"a message's text must be a string, not {message.text!r}")
    sender = {} if message.sender is None else {"sender": _write_id(message.sender)}
    return {
        "id": _write_id(message.id),
        "from": _write_id(message.conversation),
        "text": message.text,
        **sender,
    }


def _write_id(identifier: object) -> str:
    # As "None", every message without an id would count as a duplicate of the first.
    if not isinstance(identifier, str | int):
        raise TypeError(f"an id must be a string or an integer, not {identifier!r}")
    return str(identifier)


def _present(fields: Json) -> Json:
    return {key: value for key, value in fields.items() if value}
