import { assertFunction, method, type Capability, type MaybePromise } from "../capability.js";
import { assertOneOf } from "../choice.js";
import { Context, wireContext } from "../context.js";
import { ErrorCode, ProtocolError } from "../errors.js";
import { t } from "../schema.js";
import { encode, isObject, type JsonObject } from "../wire/json.js";
import type { ChatMessage } from "./models.js";

const EVENTS = [
  "tool.execute.before",
  "tool.execute.after",
  "tool.definition",
  "shell.env",
  "permission.ask",
  "chat.message",
  "chat.messages.transform",
  "chat.system.transform",
  "chat.params",
  "command.execute.before",
  "session.compact",
] as const;

export type InterceptorEvent = (typeof EVENTS)[number];

interface ToolExecution {
  tool_name: string;
  short_name: string;
  plugin?: string;
  args: JsonObject;
}

interface TypedEvents {
  "tool.execute.before": ToolExecution;
  "tool.execute.after": ToolExecution & { result: string; is_error: boolean };
  "tool.definition": { tool_name: string; description: string; parameters: JsonObject };
  "shell.env": { cwd: string; command: string; env: Record<string, string> };
  "permission.ask": {
    category: string;
    subject: string;
    args: JsonObject;
    reason?: string;
    allow: boolean | null;
  };
  "command.execute.before": { command: string; command_args: string; blocked: boolean };
  "session.compact": { history: ChatMessage[] };
}

/** An event's data, with its fields named as on the wire. */
export type InterceptorData<Event> = Event extends keyof TypedEvents ? TypedEvents[Event] : JsonObject;

/** Changes `data` in place, or returns `{ data }` to replace it, or `{ block }` with a reason to stop it. */
export type InterceptorHandler<Event> = (
  data: InterceptorData<Event>,
  ctx: Context,
) => MaybePromise<{ block: string } | { data: InterceptorData<Event> } | undefined> | MaybePromise<void>;

type AnyHandler = (data: never, ctx: Context) => unknown;

const runParams = t.object({ event: t.string(), data: t.record(), ctx: wireContext });

export class Interceptors implements Capability {
  readonly #handlers = new Map<string, AnyHandler[]>();

  readonly methods = {
    "interceptor/run": method(runParams, ({ event, data, ctx }, invocation) =>
      this.#run(event, data, new Context(invocation, ctx)),
    ),
  };

  add(event: InterceptorEvent, handler: AnyHandler): void {
    assertOneOf("interceptor event", event, EVENTS);
    assertFunction(`The interceptor for ${event}`, handler);
    this.#handlers.set(event, [...(this.#handlers.get(event) ?? []), handler]);
  }

  declare(): unknown[] {
    return [...this.#handlers.keys()];
  }

  async #run(event: string, data: JsonObject, context: Context): Promise<JsonObject> {
    const handlers = this.#handlers.get(event);
    if (!handlers)
      throw new ProtocolError(ErrorCode.invalidParams, `This plugin does not intercept '${event}'.`);

    const original = encode(data);
    let current = original;
    for (const handler of handlers) {
      try {
        // Each handler works on a copy, so one that throws leaves no half-made change behind.
        const draft: unknown = JSON.parse(current);
        const answer = await handler(draft as never, context);
        const { block, data: replacement } = isObject(answer) ? answer : ({} as JsonObject);
        if (typeof block === "string") return { block };
        if (block) return { block: `Blocked by plugin '${context.pluginName}'.` };
        current = encode(replacement ?? draft);
      } catch (error) {
        console.error(`An interceptor for ${event} failed and was skipped:`, error);
      }
    }
    return current === original ? {} : { data: JSON.parse(current) };
  }
}
