from gateway_sdk import Plugin

plugin = Plugin()


@plugin.tool
def greet(name: str) -> str:
    """Greet someone by name."""
    return f"Hello, {name}!"
