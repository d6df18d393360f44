"""What a handler asks of the gateway on behalf of the call that it serves."""

from __future__ import annotations

import json
from base64 import b64decode, b64encode
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from .capabilities.tools import ToolResult
from .errors import PluginError
from .wire.outgoing import Outgoing
from .wire.request import Json, Request

T = TypeVar("T")


@dataclass(frozen=True)
class ModelReply:
    """What the agent's model answered, in OpenAI's chat shapes."""

    message: dict[str, Any]
    finish_reason: str
    usage: dict[str, int] | None = None

    @property
    def text(self) -> str:
        return self.message.get("content") or ""

    @property
    def tool_calls(self) -> list[dict[str, Any]]:
        return self.message.get("tool_calls") or []


class Host:
    def __init__(self, serving: Request) -> None:
        self._serving = serving

    def tool(self, name: str, args: Mapping[str, Any] | None) -> Outgoing[ToolResult]:
        return self._request("host/tool", _to_tool_result, name=name, args=args or {})

    def model(self, messages: str | Sequence[Json], tools: Sequence[Json]) -> Outgoing[ModelReply]:
        if isinstance(messages, str):
            messages = [{"role": "user", "content": messages}]
        return self._request("host/model", _to_model_reply, messages=messages, tools=tools or None)

    def read(self, path: str) -> Outgoing[bytes]:
        return self._request("host/workspace/read", lambda file: b64decode(file["data"]), path=path)

    def write(self, path: str, data: bytes | str) -> Outgoing[None]:
        encoded = b64encode(data.encode() if isinstance(data, str) else data).decode()
        return self._request("host/workspace/write", lambda _: None, path=path, data=encoded)

    def _request(self, method: str, read: Callable[[Json], T], **fields: object) -> Outgoing[T]:
        params = {key: value for key, value in fields.items() if value is not None}
        params["call"] = self._serving.id
        return Outgoing(self._serving.connection, method, params, read, within=self._serving)


def arguments_of(call: Json) -> Json:
    """The arguments of a model's tool call, which it may have got wrong."""
    try:
        args = json.loads(call["function"]["arguments"].strip() or "{}")
    except (ValueError, RecursionError):
        args = None
    if not isinstance(args, dict):
        raise PluginError("the arguments must be a JSON object")
    return args


def tool_message(call: Json, outcome: ToolResult | PluginError) -> Json:
    """Tell the model how its tool call went, unless nobody waits for the turn any more."""
    if isinstance(outcome, PluginError):
        if outcome.code == "cancelled":
            raise outcome
        outcome = ToolResult(str(outcome), is_error=True)
    text = f"Error: {outcome.text}" if outcome.is_error else outcome.text
    return {"role": "tool", "content": text, "tool_call_id": call["id"]}


def _to_tool_result(result: Json) -> ToolResult:
    return ToolResult(
        text=result["text"],
        is_error=bool(result.get("is_error")),
        classification=result.get("classification"),
        content=result.get("content"),
    )


def _to_model_reply(result: Json) -> ModelReply:
    return ModelReply(result["message"], result.get("finish_reason") or "stop", result.get("usage"))
