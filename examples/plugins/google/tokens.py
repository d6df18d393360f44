"""Finds the credentials, and keeps an access token fresh."""

import math
import os
import threading
import time
from collections.abc import Mapping
from typing import Any
from urllib.parse import urlencode
from urllib.request import Request

from gateway_sdk import PluginError
from transport import GoogleError, exchange

TOKEN_KEYS = ("access_token", "refresh_token")
REFRESH_KEYS = ("refresh_token", "client_id", "client_secret")
# So that a token does not expire on its way.
RENEW_EARLY_SECONDS = 60


class Tokens:
    def __init__(self, config: Mapping[str, Any], url: str) -> None:
        credentials = find_credentials(config)
        self._url = url
        self._refresh_form = {key: credentials[key] for key in REFRESH_KEYS}
        self._token = credentials["access_token"]
        self._renew_at = math.inf
        self._lock = threading.Lock()

    @property
    def can_renew(self) -> bool:
        return bool(self._refresh_form["refresh_token"])

    def current(self, rejected: str = "") -> str:
        """An access token. Calls that report the same `rejected` one share one renewal."""
        with self._lock:
            # The wall clock, as a monotonic one stands still while the machine sleeps.
            if self._token in ("", rejected) or time.time() >= self._renew_at:
                self._renew()
            # urllib would quote such a token in its own error.
            if not (self._token.isascii() and self._token.isprintable()):
                raise PluginError("Google's access_token is garbled. Ask the operator to set it.")
            return self._token

    def _renew(self) -> None:
        if missing := [key for key, value in self._refresh_form.items() if not value]:
            raise PluginError(
                "Google is not connected. Ask the operator to set access_token, or else "
                f"{', '.join(missing)}, with `gateway plugin config google KEY=VALUE`."
            )
        form = urlencode(self._refresh_form | {"grant_type": "refresh_token"})
        try:
            grant = exchange(Request(self._url, form.encode()))
        except GoogleError as error:
            advice = (
                "The refresh_token is revoked or expired, or client_id or client_secret is wrong. "
                "Ask the operator to connect the account again."
                if error.status in (400, 401)
                else "Try again later."
            )
            raise PluginError(f"Signing in failed. {error} {advice}") from None
        match grant:
            case {"access_token": str(token), "expires_in": int(seconds)}:
                self._token, self._renew_at = token, time.time() + seconds - RENEW_EARLY_SECONDS
            case _:
                raise PluginError("Signing in failed, as Google gave no token. Try again later.")


def find_credentials(config: Mapping[str, Any]) -> dict[str, str]:
    # Both tokens come from one place, since a stray variable may be another account's.
    has_token = any(config.get(key) for key in TOKEN_KEYS)

    def find(key: str) -> str:
        is_settled = has_token and key in TOKEN_KEYS
        fallback = "" if is_settled else os.environ.get(f"GOOGLE_{key.upper()}", "")
        return str(config.get(key) or fallback).strip()

    return {key: find(key) for key in ("access_token", *REFRESH_KEYS)}
