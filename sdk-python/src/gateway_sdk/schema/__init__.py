"""JSON Schemas from Python signatures, and arguments back into Python values."""
