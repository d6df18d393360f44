"""One request to Google, and what its failure means."""

import json
from http.client import HTTPException
from typing import Any
from urllib.error import HTTPError
from urllib.request import Request, urlopen

from gateway_sdk import PluginError

Json = dict[str, Any]

TIMEOUT_SECONDS = 20
MAX_ANSWER_BYTES = 8 * 1024 * 1024
MAX_REASON_LENGTH = 500


class GoogleError(PluginError):
    """`status` is the refusal's, or `None` if no usable answer came."""

    def __init__(self, message: str, status: int | None = None) -> None:
        super().__init__(message)
        self.status = status

    @property
    def is_outage(self) -> bool:
        return self.status is None or self.status >= 500


def exchange(request: Request) -> Json:
    try:
        with urlopen(request, timeout=TIMEOUT_SECONDS) as response:
            answer = json.loads(response.read(MAX_ANSWER_BYTES))
    except HTTPError as refusal:
        with refusal:
            message = f"Google answered {refusal.code} ({reason_for(refusal)})."
        raise GoogleError(message, refusal.code) from None
    except (OSError, HTTPException, ValueError) as error:
        raise GoogleError(f"No usable answer came from Google ({error}).") from None
    if not isinstance(answer, dict):
        raise GoogleError("Google's answer is not a JSON object.")
    return answer


def reason_for(refusal: HTTPError) -> str:
    """The APIs give an object with a message, and the token server gives a bare code."""
    try:
        error = json.loads(refusal.read(MAX_ANSWER_BYTES))["error"]
        return str(error["message"] if isinstance(error, dict) else error)[:MAX_REASON_LENGTH]
    except (OSError, HTTPException, ValueError, KeyError, TypeError):
        return refusal.reason
