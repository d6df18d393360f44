import unittest

from gateway_sdk.testing import TestHost
from main import plugin


class Greet(unittest.TestCase):
    def test_it_greets_by_name(self) -> None:
        with TestHost().start(plugin) as host:
            self.assertEqual(host.call_tool("greet", {"name": "Ada"}).text, "Hello, Ada!")
