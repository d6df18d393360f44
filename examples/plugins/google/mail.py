"""Searches, writes and sends mail."""

import html
import re
from base64 import urlsafe_b64encode
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from email.header import Header
from email.mime.text import MIMEText
from email.policy import compat32
from functools import partial
from urllib.parse import quote

from account import Account
from gateway_sdk import PluginError
from transport import GoogleError, Json

MESSAGES_URL = "https://gmail.googleapis.com/gmail/v1/users/me/messages"
SHOWN_HEADERS = ("From", "To", "Date", "Subject")
PARALLEL_READS = 4
MAX_RECIPIENTS = 100
MAX_ADDRESS_LENGTH = 254
MAX_SUBJECT_LENGTH = 500
MAX_ENCODED_LINE_LENGTH = 76
ADDRESS = re.compile(r"[\w.!#$%&'*+/=^`{|}~-]+@[a-z\d-]+(\.[a-z\d-]+)+", re.ASCII | re.IGNORECASE)
BREAK_OR_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029]")


def search(account: Account, query: str, limit: int) -> tuple[list[Json], bool]:
    matches, more = account.collect(MESSAGES_URL, {"q": query}, "messages", limit)
    # A search gives only ids, so each message takes a request of its own.
    with ThreadPoolExecutor(PARALLEL_READS) as pool:
        messages = pool.map(partial(describe, account), (match["id"] for match in matches))
        return [message for message in messages if message], more


def describe(account: Account, message_id: str) -> Json | None:
    """`None` if the message was deleted since the search."""
    query = {"format": "metadata", "metadataHeaders": SHOWN_HEADERS}
    try:
        message = account.get(f"{MESSAGES_URL}/{quote(message_id, safe='')}", query)
    except GoogleError as error:
        if error.status == 404:
            return None
        raise
    headers = message.get("payload", {}).get("headers", [])
    shown = {header["name"].lower(): header["value"] for header in headers}
    return {"id": message_id, **shown, "snippet": html.unescape(message.get("snippet", ""))}


def send(account: Account, message: bytes) -> str:
    sent = account.post(f"{MESSAGES_URL}/send", {"raw": urlsafe_b64encode(message).decode()})
    return str(sent["id"])


def compose(to: Sequence[str], cc: Sequence[str], subject: str, body: str) -> bytes:
    if not to or len(to) + len(cc) > MAX_RECIPIENTS:
        raise PluginError(f"Give an address in `to`, and at most {MAX_RECIPIENTS} in all.")
    # Not EmailMessage, which decodes a header's `=?…?=`, in some versions even into a line break.
    message = MIMEText(re.sub(r"\r\n?|\n", "\r\n", body), "plain", "utf-8")
    message["To"] = ", ".join(map(encode_address, to))
    if cc:
        message["Cc"] = ", ".join(map(encode_address, cc))
    message["Subject"] = encode_subject(subject)
    return message.as_bytes(policy=compat32.clone(linesep="\r\n"))


def encode_subject(subject: str) -> str:
    if len(subject) > MAX_SUBJECT_LENGTH or BREAK_OR_CONTROL.search(subject):
        raise PluginError(f"subject must be one line of up to {MAX_SUBJECT_LENGTH} characters.")
    # What only looks encoded is encoded too, so that it is read as it was written.
    if subject.isascii() and "=?" not in subject:
        return subject
    return Header(subject, "utf-8", MAX_ENCODED_LINE_LENGTH, "Subject").encode()


def encode_address(address: str) -> str:
    if len(address) <= MAX_ADDRESS_LENGTH:
        mailbox, _, domain = address.rpartition("@")
        encoded = f"{mailbox}@{encode_domain(domain)}"
        if ADDRESS.fullmatch(encoded):
            return encoded
    raise PluginError(
        f"{address[:MAX_ADDRESS_LENGTH]!r} is not one bare address, such as ada@example.com."
    )


def encode_domain(domain: str) -> str:
    """Its ASCII form, unless that is another name: Python's codec turns ß into ss, for one."""
    with suppress(UnicodeError):
        encoded = domain.encode("idna")
        if encoded.decode("idna") == domain.lower():
            return encoded.decode()
    return domain
