import assert from "node:assert/strict";
import { test } from "node:test";
import { pluginWith } from "./host.js";

async function echoTool(context, args, imports = "") {
  const host = pluginWith(context, `${imports} plugin.tool("echo", { args: ${args} }, (args) => args);`);
  const { capabilities } = await host.initialize();
  return {
    schema: capabilities.tools[0].input_schema,
    async echo(given) {
      const { text, error } = await host.call("echo", given);
      return error ? `${error.code} ${error.message}` : JSON.parse(text);
    },
  };
}

const ORDER = `{
  size: t.enum(["small", "large"], "How big"),
  lines: t.array(t.object({ count: t.integer().default(1) })),
  note: t.string().optional(),
}`;

test("fields made with t become JSON Schema", async (context) => {
  const { schema } = await echoTool(context, ORDER);
  assert.deepEqual(schema, {
    type: "object",
    properties: {
      size: { type: "string", enum: ["small", "large"], description: "How big" },
      lines: {
        type: "array",
        items: { type: "object", properties: { count: { type: "integer", default: 1 } } },
      },
      note: { type: "string" },
    },
    required: ["size", "lines"],
  });
});

test("defaults are filled in, and null means absent", async (context) => {
  const { echo } = await echoTool(context, ORDER);
  assert.deepEqual(await echo({ size: "small", lines: [{}, { count: null }, { count: 3 }], note: null }), {
    size: "small",
    lines: [{ count: 1 }, { count: 1 }, { count: 3 }],
  });
});

test("an argument that does not fit is named by its path", async (context) => {
  const { echo } = await echoTool(context, ORDER);
  assert.equal(await echo({ size: "small" }), "-32602 args.lines must be an array, but is missing.");
  assert.equal(await echo({ size: "huge" }), "-32602 args.size must be one of small, large, but is 'huge'.");
  assert.equal(
    await echo({ size: "small", lines: [{}, { count: 1.5 }] }),
    "-32602 args.lines.1.count must be an integer, but is 1.5.",
  );
});

test("a call cannot change the default for the next", async (context) => {
  const host = pluginWith(
    context,
    `plugin.tool("grow", { args: { list: t.array(t.string()).default([]) } }, ({ list }) => list.push("x"));`,
  );
  await host.initialize();
  assert.deepEqual([await host.call("grow"), await host.call("grow")], [{ text: "1" }, { text: "1" }]);
});

test("an argument may be called type or constructor", async (context) => {
  const { echo } = await echoTool(context, `{ type: t.string(), constructor: t.string().optional() }`);
  assert.deepEqual(await echo({ type: "object" }), { type: "object" });
});

test("plain JSON Schema is announced as written", async (context) => {
  const plain = { type: "object", properties: { age: { type: "integer", minimum: 0 } } };
  const { schema, echo } = await echoTool(context, JSON.stringify(plain));
  assert.deepEqual(schema, plain);
  assert.deepEqual(await echo({ age: 3 }), { age: 3 });
});

test("a zod object is announced, checked and transformed", async (context) => {
  const args = `z.object({ word: z.string().min(2).transform((word) => word.toUpperCase()) })`;
  const { schema, echo } = await echoTool(context, args, `import { z } from "zod";`);
  assert.deepEqual(schema.properties, { word: { type: "string", minLength: 2 } });
  assert.deepEqual(await echo({ word: "hi" }), { word: "HI" });
  assert.match(await echo({ word: "h" }), /^-32602 args\.word: Too small/);
});
