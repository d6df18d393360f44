# /// script
# [tool.gateway]
# version = "1.0.0"
# description = "Hides e-mail addresses from the model behind tokens that the gateway restores"
# provides = ["hook:mask_emails"]
# ///
"""A reversible hook: the model sees `[EMAIL_1]`, while tools and people see the address."""

import re

from gateway_sdk import HookCall, Plugin

# Every word matches, whether or not a domain follows. A pattern that could fail at the "@" would
# try again from each letter, and take quadratic time on one long word.
WORD = re.compile(r"\w[\w.%+'-]*(?P<domain>@[\w-]+(?:\.[\w-]+)+)?")

plugin = Plugin()


@plugin.hook("inbound", "tool_result")
def mask_emails(call: HookCall) -> str:
    def mask(word: re.Match[str]) -> str:
        return call.conceal(word[0], "EMAIL") if word["domain"] else word[0]

    return WORD.sub(mask, call.text)
