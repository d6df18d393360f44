# /// script
# [tool.gateway]
# version = "1.0.0"
# description = "A realtime provider that sends a client's audio straight back"
# provides = ["realtime:echo"]
# ///
"""Checks a microphone and a connection. Join `realtime:default` with {"provider": "echo"}."""

from gateway_sdk import Plugin, Realtime

plugin = Plugin()


@plugin.realtime("echo")
class Echo(Realtime):
    def audio(self, data: bytes) -> None:
        self.stream.send_audio(data)

    def text(self, text: str) -> None:
        self.stream.send_text(f"echo: {text}")
