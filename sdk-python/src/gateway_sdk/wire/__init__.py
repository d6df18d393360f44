"""The JSON-RPC connection to the gateway. Nothing here knows about any capability."""
