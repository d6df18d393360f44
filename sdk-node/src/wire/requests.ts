/** The plugin's own requests to the gateway, from their sending to their one ending. */

import { PluginError } from "../errors.js";
import type { Call } from "./call.js";
import { encode, isObject, type JsonObject } from "./json.js";

interface Waiter {
  resolve(result: JsonObject): void;
  reject(error: PluginError): void;
  within: Call | undefined;
}

export class Requests {
  readonly #send: (line: string) => void;
  readonly #waiters = new Map<unknown, Waiter>();
  #lastId = 0;

  constructor(send: (line: string) => void) {
    this.#send = send;
  }

  /** Gives the result. A request made `within` a call names that call, and is cancelled when it ends. */
  send<Result>(method: string, params: JsonObject, within?: Call): Promise<Result> {
    return new Promise<JsonObject>((resolve, reject) => {
      if (within?.answered) throw callIsOver();
      const id = ++this.#lastId;
      // The call's id is spliced in as text, since a number might round it.
      const json = within ? `{"call":${within.id},${encode(params).slice(1)}` : encode(params);
      this.#send(`{"jsonrpc":"2.0","id":${id},"method":"${method}","params":${json}}`);
      this.#waiters.set(id, { resolve, reject, within });
      if (within) (within.inner ??= new Set()).add(id);
    }) as Promise<Result>;
  }

  /** Hands a reply to whoever still waits for it. */
  settle({ id, result, error }: JsonObject): void {
    const waiter = this.#take(id);
    if (isObject(error)) {
      const code = isObject(error.data) && typeof error.data.code === "string" ? error.data.code : undefined;
      waiter?.reject(new PluginError(String(error.message), { code }));
    } else {
      waiter?.resolve(isObject(result) ? result : {});
    }
  }

  cancelWithin(call: Call): void {
    if (!call.inner) return;
    for (const id of call.inner) {
      this.#take(id)?.reject(callIsOver());
      this.#send(`{"jsonrpc":"2.0","method":"$/cancel","params":{"id":${id}}}`);
    }
  }

  #take(id: unknown): Waiter | undefined {
    const waiter = this.#waiters.get(id);
    this.#waiters.delete(id);
    waiter?.within?.inner?.delete(id as number);
    return waiter;
  }
}

function callIsOver(): PluginError {
  return new PluginError("The call that this request was made for is over.", { code: "cancelled" });
}
