import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { folderWith, Host, ROOT } from "./host.js";

async function weather(context, config) {
  const read = (name) => readFileSync(join(ROOT, "tests/fixtures/manuals/weather", name), "utf8");
  const folder = folderWith(context, { "main.ts": read("mod.ts"), "climate.ts": read("climate.ts") });
  const host = new Host(context, folder);
  const { capabilities } = await host.initialize({ name: "weather", config });
  return { host, capabilities };
}

async function executor(context, body) {
  const source = `
    export const toolDefinitions = [{ name: "probe", description: "Probe." }];
    export function createExecutor(context) { ${body} }`;
  const host = new Host(context, folderWith(context, { "main.js": source }));
  await host.initialize();
  return host;
}

test("tool definitions and the system prompt are announced", async (context) => {
  const { capabilities } = await weather(context);
  assert.equal(capabilities.system_prompt, "Call `forecast` when asked about the weather.");
  assert.deepEqual(capabilities.tools[0].input_schema, {
    type: "object",
    properties: {
      city: { type: "string", description: "Where" },
      units: { type: "string", description: "How to measure", enum: ["metric", "imperial"] },
    },
    required: ["city"],
  });
});

test("the executor gets its config and a log", async (context) => {
  const { host } = await weather(context, { units: "imperial" });
  assert.deepEqual(await host.call("forecast", { city: "Lisbon" }), { text: "Lisbon: clear, 77 F" });
  assert.deepEqual(host.notifications, [
    { level: "info", message: "Looking up a forecast", fields: { city: "Lisbon" } },
  ]);
});

test("a throw and a null are both errors", async (context) => {
  const { host } = await weather(context);
  assert.deepEqual(await host.call("forecast", { city: "Oz" }), {
    text: "No forecast for Oz",
    is_error: true,
  });
  const { text, is_error } = await host.call("radar");
  assert.match(text, /^Unknown tool 'radar'/);
  assert.equal(is_error, true);
});

test("escalateTaint and _classification classify the result", async (context) => {
  const { host } = await weather(context);
  assert.equal((await host.call("stations")).classification, "CONFIDENTIAL");
  assert.deepEqual(await host.call("calibrate"), {
    text: "weather: PUBLIC -> INTERNAL",
    classification: "INTERNAL",
  });
  const { text } = await host.call("calibrate", {}, { taint: "RESTRICTED" });
  assert.equal(text, "weather: RESTRICTED -> RESTRICTED");
});

test("overlapping calls keep their own taint", async (context) => {
  const host = await executor(
    context,
    `let release;
     const secondHasRun = new Promise((resolve) => (release = resolve));
     return async (name, { first }) => {
       if (first) await secondHasRun;
       else context.escalateTaint("RESTRICTED");
       release();
       return context.getSessionTaint();
     };`,
  );
  const calls = [host.call("probe", { first: true }, { taint: "INTERNAL" }), host.call("probe")];
  assert.deepEqual(await Promise.all(calls), [
    { text: "INTERNAL" },
    { text: "RESTRICTED", classification: "RESTRICTED" },
  ]);
});

test("an escalation outside any call classifies later results", async (context) => {
  const host = await executor(context, `context.escalateTaint("INTERNAL"); return () => "ok";`);
  assert.deepEqual(await host.call("probe"), { text: "ok", classification: "INTERNAL" });
});
