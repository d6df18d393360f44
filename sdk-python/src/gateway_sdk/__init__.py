"""Write gateway plugins in Python. The names in `__all__` are the whole public API."""

from importlib import import_module
from typing import TYPE_CHECKING

from .capabilities.tools import ToolContext, ToolResult
from .context import Classification, Context
from .errors import PluginError
from .log import Logger
from .plugin import Plugin
from .storage import Storage
from .wire import stdio

__all__ = [
    "Channel",
    "Classification",
    "CommandOutcome",
    "CompactionCall",
    "Context",
    "Decision",
    "Delivery",
    "Event",
    "HarnessCall",
    "HookCall",
    "Inbound",
    "Logger",
    "Memory",
    "Message",
    "ModelCall",
    "ModelReply",
    "Observation",
    "Plugin",
    "PluginError",
    "PolicyCall",
    "Response",
    "RunCall",
    "SandboxCall",
    "SearchCall",
    "Storage",
    "ToolContext",
    "ToolResult",
    "WebResult",
    "Webhook",
]

if TYPE_CHECKING:
    from .capabilities.hooks import HookCall
    from .capabilities.interceptors import Event
    from .capabilities.models import ModelCall
    from .capabilities.observers import Observation
    from .capabilities.policies import Decision, PolicyCall, RunCall
    from .capabilities.slots import (
        CommandOutcome,
        CompactionCall,
        HarnessCall,
        Memory,
        SandboxCall,
        SearchCall,
        WebResult,
    )
    from .host import ModelReply
    from .messaging import Channel, Delivery, Inbound, Message, Response, Webhook
else:
    # The SDK is compiled at every start, so a plugin loads only the parts that it names.
    _LAZY = {
        ".capabilities.hooks": ("HookCall",),
        ".capabilities.interceptors": ("Event",),
        ".capabilities.models": ("ModelCall",),
        ".capabilities.observers": ("Observation",),
        ".capabilities.policies": ("Decision", "PolicyCall", "RunCall"),
        ".capabilities.slots": (
            "CommandOutcome",
            "CompactionCall",
            "HarnessCall",
            "Memory",
            "SandboxCall",
            "SearchCall",
            "WebResult",
        ),
        ".host": ("ModelReply",),
        ".messaging": ("Channel", "Delivery", "Inbound", "Message", "Response", "Webhook"),
    }

    def __getattr__(name):
        for module, names in _LAZY.items():
            if name in names:
                return getattr(import_module(module, __name__), name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


stdio.claim_for_script()
