"""Python values as strictly valid JSON in valid UTF-8."""

from __future__ import annotations

import dataclasses
import json
import os
from collections.abc import Mapping
from enum import Enum
from typing import Any


def to_json(value: object) -> str:
    """Compact JSON, with null for NaN and the infinities."""
    try:
        return _strict.encode(value)
    except ValueError:
        return _strict.encode(json.loads(_lenient.encode(value), parse_constant=lambda _: None))


def to_utf8(text: str) -> bytes:
    """UTF-8, with U+FFFD for each lone surrogate."""
    try:
        return text.encode()
    except UnicodeEncodeError:
        return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace").encode()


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


_strict = json.JSONEncoder(
    ensure_ascii=False, allow_nan=False, separators=(",", ":"), default=_simplify
)
_lenient = json.JSONEncoder(default=_simplify)
