from textwrap import dedent

import pytest

from child import LAUNCHER, Child


@pytest.fixture
def spawn(tmp_path):
    """Run Python with these arguments, in the test's folder."""
    children = []

    def spawn(*arguments, **options):
        children.append(Child(arguments, tmp_path, **options))
        return children[-1]

    yield spawn
    for child in children:
        child.close()


@pytest.fixture
def launch(spawn, tmp_path):
    """Write an entry file, and start it as the gateway does."""

    def launch(source, file="main.py"):
        (tmp_path / file).write_text(dedent(source), encoding="utf-8")
        return spawn(LAUNCHER, file)

    return launch


@pytest.fixture
def serve(launch):
    """Start a plugin from its handlers alone, and shake hands."""

    def serve(handlers, **settings):
        child = launch(f"from gateway_sdk import *\nplugin = Plugin()\n{dedent(handlers)}")
        child.capabilities = child.initialize(**settings)
        return child

    return serve
