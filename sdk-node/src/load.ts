/** The launcher, `node load.js ENTRY`: protects the wire, then imports a plugin file and serves it. */

import { resolve } from "node:path";
import { pathToFileURL } from "node:url";
import type { TriggerfishModule } from "./triggerfish.js";
import { isObject, type JsonObject } from "./wire/json.js";
import { claimStdio } from "./wire/stdio.js";

const entry = process.argv[2];
if (entry === undefined) fail("Name the plugin's file: node load.js ENTRY");
const wire = claimStdio();

try {
  const exported = unwrap(await import(pathToFileURL(resolve(entry)).href));
  if (!wire.owner) await serve(exported);
} catch (error) {
  // Only Node's own printer of uncaught errors knows the file and line of a module's syntax error.
  if (error instanceof SyntaxError) throw error;
  fail(error);
}

/** The module and its default exports: CommonJS arrives one level down, and two if compiled from ESM. */
function unwrap(module: unknown, depth = 2): JsonObject[] {
  if (!isObject(module)) return [];
  return depth === 0 ? [module] : [module, ...unwrap(module.default, depth - 1)];
}

async function serve(exported: JsonObject[]): Promise<void> {
  // By shape, since the plugin may have its own copy of the SDK and so of the class.
  const plugin = exported
    .slice(1)
    .find(({ run, tool }) => typeof run === "function" && typeof tool === "function");
  if (plugin) return (plugin as { run(): void }).run();

  const triggerfish = exported.findLast(({ createExecutor }) => typeof createExecutor === "function");
  if (!triggerfish) {
    fail(
      `${entry} exports no plugin. End it with \`export default plugin\`, where plugin is a \`new Plugin()\`.`,
    );
  }
  const { fromTriggerfish } = await import("./triggerfish.js");
  fromTriggerfish(triggerfish as unknown as TriggerfishModule).run();
}

function fail(reason: unknown): never {
  console.error(reason);
  process.exit(1);
}
