"""Python values as strictly valid JSON in valid UTF-8, and back."""

from __future__ import annotations

import dataclasses
import json
import os
from collections.abc import Mapping
from contextlib import suppress
from enum import Enum
from json.encoder import encode_basestring
from typing import Any


def to_json(value: object) -> str:
    """Compact JSON, with null for NaN and the infinities."""
    try:
        return _strict.encode(value)
    except ValueError:
        return _strict.encode(json.loads(_lenient.encode(value), parse_constant=lambda _: None))


def to_reply(identifier: object, key: str, body: dict[str, Any]) -> str:
    """A reply's line. `key` is `result` or `error`."""
    text = body.get("text")
    if type(text) is str and len(body) == 1 and type(identifier) is int:
        # The usual reply. Setting up the encoder would cost more than the rest of a quick call.
        quoted = encode_basestring(text)
        return f'{{"jsonrpc":"2.0","id":{identifier},"{key}":{{"text":{quoted}}}}}\n'
    return to_json({"jsonrpc": "2.0", "id": identifier, key: body}) + "\n"


def to_utf8(text: str) -> bytes:
    """UTF-8, with U+FFFD for each lone surrogate."""
    try:
        return text.encode()
    except UnicodeEncodeError:
        return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace").encode()


def from_lines(lines: list[bytes]) -> list[object]:
    """The value on each line that has one."""
    # As one array, a burst of lines is decoded in one call, and its keys are made only once.
    with suppress(ValueError, RecursionError):
        values: list[object] = _decode((b"[%b]" % b",".join(lines)).decode())[0]
        if len(values) == len(lines):
            return values
    values = []
    for line in lines:
        with suppress(ValueError, RecursionError):
            values.append(_decode(line.decode().lstrip())[0])
    return values


def _simplify(value: Any) -> object:
    if isinstance(value, Enum):
        return value.value
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, set | frozenset):
        return list(value)
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if hasattr(value, "isoformat"):  # Dates and times, without importing their module.
        return value.isoformat()
    raise TypeError(f"{type(value).__name__} is not JSON; convert it to a string, list or dict")


_decode = json.JSONDecoder().raw_decode
_strict = json.JSONEncoder(
    ensure_ascii=False, allow_nan=False, separators=(",", ":"), default=_simplify
)
_lenient = json.JSONEncoder(default=_simplify)
