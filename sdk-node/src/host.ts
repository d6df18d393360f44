/** What a handler asks of the gateway on behalf of the call that it serves. */

import type { ChatMessage, ChatTool, ChatToolCall, Completion } from "./capabilities/models.js";
import type { Invocation } from "./context.js";
import { PluginError } from "./errors.js";
import { ToolResult, type WireResult } from "./result.js";
import { isObject, type JsonObject } from "./wire/json.js";

/** What the agent's model answered. `text` is its message's content, or empty. */
export interface ModelReply extends Completion {
  message: ChatMessage;
  text: string;
}

export async function callTool(serving: Invocation, name: string, args: JsonObject = {}): Promise<ToolResult> {
  const { is_error, ...result } = await request<WireResult>(serving, "host/tool", { name, args });
  return new ToolResult({ ...result, isError: is_error });
}

export async function runToolCall(serving: Invocation, call: ChatToolCall): Promise<ChatMessage> {
  const answer = (content: string) => ({ role: "tool", content, tool_call_id: call.id });
  const args = parseArguments(call.function.arguments);
  if (!isObject(args)) return answer("Error: the arguments must be a JSON object");
  try {
    const { text, isError } = await callTool(serving, call.function.name, args);
    return answer(isError ? `Error: ${text}` : text);
  } catch (error) {
    if (!(error instanceof PluginError) || error.code === "cancelled") throw error;
    return answer(`Error: ${error.message}`);
  }
}

function parseArguments(json: string): unknown {
  try {
    return JSON.parse(json.trim() || "{}");
  } catch {
    return undefined;
  }
}

export async function askModel(
  serving: Invocation,
  prompt: string | readonly ChatMessage[],
  tools?: readonly ChatTool[],
): Promise<ModelReply> {
  const messages = typeof prompt === "string" ? [{ role: "user", content: prompt }] : prompt;
  const reply = await request<Omit<ModelReply, "text">>(serving, "host/model", { messages, tools });
  return { ...reply, text: reply.message.content ?? "" };
}

export async function readFile(serving: Invocation, path: string): Promise<Buffer> {
  const { data } = await request<{ data: string }>(serving, "host/workspace/read", { path });
  return Buffer.from(data, "base64");
}

export async function writeFile(serving: Invocation, path: string, data: string | Uint8Array): Promise<void> {
  await request(serving, "host/workspace/write", { path, data: Buffer.from(data).toString("base64") });
}

function request<Result>({ connection, call }: Invocation, method: string, params: JsonObject) {
  return connection.requests.send<Result>(method, params, call);
}
