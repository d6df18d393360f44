"""Descriptions from a docstring in Google's style."""

from __future__ import annotations

import re

_ARGUMENT_HEADINGS = ("Args:", "Arguments:", "Parameters:")


def split_docstring(docstring: str) -> tuple[str, dict[str, str]]:
    """The text outside the `Args:` section, and the description of each argument within it."""
    prose: list[str] = []
    section: list[str] = []
    inside = False
    for line in docstring.splitlines():
        if line.rstrip() in _ARGUMENT_HEADINGS:
            inside = True
        elif inside and not line[:1].strip():
            section.append(line)
        else:
            inside = False
            prose.append(line)
    return "\n".join(prose).strip(), _read_arguments([line for line in section if line.strip()])


def _read_arguments(lines: list[str]) -> dict[str, str]:
    descriptions: dict[str, str] = {}
    name = None
    for line in lines:
        continues = _indent(line) > _indent(lines[0])
        if not continues and (entry := re.match(r"\s*(\w+)\s*(?:\(.*?\))?:(.*)", line)):
            name = entry[1]
            descriptions[name] = entry[2].strip()
        elif name:
            descriptions[name] = f"{descriptions[name]} {line.strip()}".lstrip()
    return descriptions


def _indent(line: str) -> int:
    return len(line) - len(line.lstrip())
