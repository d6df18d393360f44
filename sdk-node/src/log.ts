import { inspect } from "node:util";
import type { Connection } from "./wire/connection.js";
import { encode, isObject, type JsonObject } from "./wire/json.js";

/** Writes to the plugin's log in the gateway, with a level and structured fields. */
export type Logger = Record<
  "debug" | "info" | "warn" | "error",
  (message: string, fields?: JsonObject) => void
>;

export function createLogger(connection: Connection): Logger {
  const at = (level: keyof Logger) => (message: unknown, fields?: unknown) => {
    const text = typeof message === "string" ? message : inspect(message);
    connection.notify("host/log", encode({ level, message: text, fields: printableFields(fields) }));
  };
  return { debug: at("debug"), info: at("info"), warn: at("warn"), error: at("error") };
}

function printableFields(fields: unknown): JsonObject | undefined {
  if (fields == null) return undefined;
  const named = isObject(fields) && !(fields instanceof Error) ? fields : { value: fields };
  return Object.fromEntries(Object.entries(named).map(([key, value]) => [key, printable(value)]));
}

/** Logging must not fail a call, so what JSON would refuse or lose is sent as Node prints it. */
function printable(value: unknown): unknown {
  try {
    JSON.stringify(value);
    return value instanceof Error ? inspect(value) : value;
  } catch {
    return inspect(value);
  }
}
