import assert from "node:assert/strict";
import { test } from "node:test";
import { TestHost } from "gateway-sdk/testing";
import plugin from "./main.js";

test("it greets by name", async (context) => {
  const host = await new TestHost().start(plugin);
  context.after(() => host.close());
  assert.equal((await host.callTool("greet", { name: "Ada" })).text, "Hello, Ada!");
});
