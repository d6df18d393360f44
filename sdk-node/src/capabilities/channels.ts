import { assertFunction, method, Registry, type Capability, type MaybePromise } from "../capability.js";
import { Context, wireContext } from "../context.js";
import { PluginError, preview } from "../errors.js";
import { HttpRequest, toWireResponse, wirePairs, wireRequest, type HttpResponse } from "../http.js";
import { t } from "../schema.js";
import type { JsonObject } from "../wire/json.js";

export interface Channel {
  /** The settings that each connection of this channel takes. */
  config?: readonly ConfigField[];
  /** The longest text that the platform takes; the gateway splits longer replies. */
  maxText?: number;
  /** The status that makes the platform send a webhook again, where that is not 503. */
  retryStatus?: number;

  /** Only `true` lets the request on to `respond` and `parse`. */
  authenticate(request: ChannelRequest, ctx: Context): MaybePromise<boolean>;
  /** Answers the webhook itself, where the platform wants more than a plain acknowledgement. */
  respond?(request: ChannelRequest, ctx: Context): MaybePromise<HttpResponse | undefined>;
  parse(request: ChannelRequest, ctx: Context): MaybePromise<readonly InboundMessage[] | Inbound>;
  /** Answers the platform's GET handshake with its challenge, or with nothing to refuse it. */
  verify?(
    request: Pick<ChannelRequest, "query" | "config">,
    ctx: Context,
  ): MaybePromise<string | null | undefined>;
  deliver(delivery: Delivery, ctx: Context): unknown;
}

export interface ConfigField {
  key: string;
  type: "text" | "secret" | "select";
  label?: string;
  hint?: string;
  required?: boolean;
  default?: string;
  options?: readonly string[];
}

export interface ChannelRequest extends HttpRequest {
  /** The connection's settings. */
  readonly config: JsonObject;
}

type Id = string | number | bigint;

export interface InboundMessage {
  /** The platform's id for the message, by which the gateway drops repeats. */
  id: Id;
  /** The conversation, which a reply goes to. */
  from: Id;
  text: string;
  /** The person, where that is not the conversation. */
  sender?: Id;
}

export interface Inbound {
  messages?: readonly InboundMessage[];
  /** Conversations that a human has taken over. */
  paused?: readonly Id[];
}

export interface Delivery {
  readonly to: string;
  /** The same on every retry of this delivery. */
  readonly key: string;
  readonly text: string;
  /** The connection's settings. */
  readonly config: JsonObject;
}

const common = { name: t.string(), config: t.record().default({}), ctx: wireContext };
const receiveParams = t.object({ ...common, ...wireRequest });
const verifyParams = t.object({ ...common, query: wirePairs });
const deliverParams = t.object({ ...common, to: t.string(), key: t.string(), text: t.string() });

export class Channels implements Capability {
  readonly #channels = new Registry<Channel>("channel");

  readonly methods = {
    "channel/receive": method(receiveParams, (params, invocation) => {
      const request = Object.assign(new HttpRequest(params), { config: params.config });
      return receive(this.#channels.get(params.name), request, new Context(invocation, params.ctx));
    }),

    "channel/verify": method(verifyParams, async ({ name, config, query, ctx }, invocation) => {
      const request = { query: new URLSearchParams(query), config };
      const challenge = await this.#channels.get(name).verify?.(request, new Context(invocation, ctx));
      return typeof challenge === "string" ? { challenge } : {};
    }),

    "channel/deliver": method(deliverParams, async ({ name, config, to, key, text, ctx }, invocation) => {
      await this.#channels.get(name).deliver({ to, key, text, config }, new Context(invocation, ctx));
      return {};
    }),
  };

  add(name: string, channel: Channel): void {
    for (const step of ["authenticate", "parse", "deliver"] as const) {
      assertFunction(`${step} of channel '${name}'`, Reflect.get(channel, step));
    }
    this.#channels.add(name, channel);
  }

  declare(): unknown[] {
    return this.#channels.map((name, channel) => ({
      name,
      config: channel.config,
      features: channel.verify ? ["verify"] : undefined,
      max_text: channel.maxText,
      retry_status: channel.retryStatus,
    }));
  }
}

async function receive(channel: Channel, request: ChannelRequest, context: Context): Promise<JsonObject> {
  if ((await channel.authenticate(request, context)) !== true) return { authenticated: false };
  try {
    const response = await channel.respond?.(request, context);
    const parsed = await channel.parse(request, context);
    const { messages, paused } = (Array.isArray(parsed) ? { messages: parsed } : (parsed ?? {})) as Inbound;
    if (!messages && !paused) {
      throw new PluginError(`parse must return a list of messages, but returned ${preview(parsed)}.`);
    }
    return {
      authenticated: true,
      response: response ? toWireResponse(response) : undefined,
      messages: messages?.length ? messages.map(toWireMessage) : undefined,
      paused: paused?.length ? paused.map((id) => toWireId("A paused conversation", id)) : undefined,
    };
  } catch (error) {
    // JSON.parse throws this, and sending the same body again cannot mend it.
    if (error instanceof SyntaxError) throw new PluginError(error.message, { permanent: true, cause: error });
    throw error;
  }
}

function toWireMessage({ id, from, text, sender }: InboundMessage): JsonObject {
  if (typeof text !== "string")
    throw new PluginError(`A message's text must be a string, not ${preview(text)}.`);
  return {
    id: toWireId("A message's id", id),
    from: toWireId("A message's from", from),
    text,
    sender: sender == null ? undefined : toWireId("A message's sender", sender),
  };
}

function toWireId(what: string, id: Id): string {
  if (typeof id === "string" || typeof id === "bigint" || Number.isSafeInteger(id)) return String(id);
  const hint = Number.isInteger(id) ? " It may have been rounded: read the body with request.json()." : "";
  throw new PluginError(`${what} must be a string or an exact integer, not ${preview(id)}.${hint}`);
}
