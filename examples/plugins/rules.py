# /// script
# [tool.gateway]
# version = "1.0.0"
# description = "Not a language model: answers by a few fixed rules, with no key and no network"
# provides = ["model:rules"]
# ///
"""A model plugin that follows fixed rules, so that a whole turn can run offline."""

import json
import re
from itertools import takewhile
from typing import Any

from gateway_sdk import ModelCall, Plugin

HELP = (
    "I am not a language model; I follow a few fixed rules. Try "
    '"split 90 between ada@example.com and bob@example.com", or "call TOOL {json arguments}".'
)
SPLIT = re.compile(r"\bsplit [$€£]?(\d{1,15}(?:\.\d+)?) (?:between|among) (.+)", re.IGNORECASE)
CALL = re.compile(r"call\s+([\w.-]+)\s*(\{.*)?", re.IGNORECASE | re.DOTALL)

plugin = Plugin()


@plugin.model
def rules(call: ModelCall) -> str | dict[str, Any]:
    results = list(takewhile(lambda message: message["role"] == "tool", reversed(call.messages)))
    if results:
        return say(call, "\n".join(text_of(result) for result in reversed(results)))

    text = text_of(call.messages[-1]).strip() if call.messages else ""
    if command := CALL.fullmatch(text):
        try:
            return use_tool(call, command[1], json.loads(command[2] or "{}"))
        except ValueError as error:
            return say(call, f"Those arguments are not JSON: {error}.")
    if split := SPLIT.search(" ".join(text.split())):
        names = re.split(r",| and ", split[2].rstrip(".!?"), flags=re.IGNORECASE)
        people = [name.strip() for name in names if name.strip()]
        amount = float(split[1]) if "." in split[1] else int(split[1])
        return use_tool(call, "split_bill", {"amount": amount, "people": people})
    return say(call, HELP)


def use_tool(call: ModelCall, wanted: str, arguments: object) -> str | dict[str, Any]:
    offered = [tool["function"]["name"] for tool in call.tools]
    # An exact name beats a whole short name, which beats any other ending.
    matches = (
        [name for name in offered if name == wanted]
        or [name for name in offered if name.endswith(f"_{wanted}")]
        or [name for name in offered if name.endswith(wanted)]
    )
    if not matches:
        return say(call, f"I have no tool named {wanted}. I have: {', '.join(offered) or 'none'}.")
    function = {"name": matches[0], "arguments": json.dumps(arguments)}
    tool_call = {"id": f"call_{len(call.messages)}", "type": "function", "function": function}
    return {"content": None, "tool_calls": [tool_call]}


def say(call: ModelCall, text: str) -> str:
    """Stream a reply word by word, as a language model would."""
    for word in re.findall(r"\S+\s*|\s+", text):
        call.stream(word)
    return text


def text_of(message: dict[str, Any]) -> str:
    content = message.get("content") or ""
    if isinstance(content, str):
        return content
    return "".join(part.get("text", "") for part in content)
