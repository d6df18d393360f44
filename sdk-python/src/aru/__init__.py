"""Stands in for Aru, so that its plugins run under the gateway unchanged."""
