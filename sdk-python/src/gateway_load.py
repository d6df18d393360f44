"""How the gateway starts a Python file: `python3 gateway_load.py ENTRY.py`."""

import sys

from gateway_sdk.errors import print_trace
from gateway_sdk.loader import load_plugin
from gateway_sdk.wire import stdio


def main() -> None:
    if len(sys.argv) < 2:
        sys.exit("usage: python3 gateway_load.py ENTRY.py")
    del sys.argv[0]
    stdio.claim(untouched=True)
    try:
        plugin = load_plugin(sys.argv[0])
    except Exception as error:
        print_trace(error)
        sys.exit(1)
    plugin.run()


if __name__ == "__main__":
    main()
