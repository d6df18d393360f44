import type { Requests } from "./wire/requests.js";

/** The plugin's own keys and JSON values, which outlive its process. */
export interface Storage {
  /** The value stored under `key`, or `undefined`. Its type is not checked. */
  get<Value = unknown>(key: string): Promise<Value | undefined>;
  /** The value is committed when this resolves. `null` and `undefined` delete. */
  set(key: string, value: unknown): Promise<void>;
  delete(key: string): Promise<void>;
  /** The keys that start with `prefix`, sorted. */
  list(prefix?: string): Promise<string[]>;
}

export function createStorage(requests: Requests): Storage {
  return {
    async get<Value>(key: string) {
      return (await requests.send<{ value?: Value }>("host/storage/get", { key })).value ?? undefined;
    },
    async set(key, value) {
      await requests.send("host/storage/set", { key, value });
    },
    async delete(key) {
      await requests.send("host/storage/delete", { key });
    },
    async list(prefix = "") {
      return (await requests.send<{ keys: string[] }>("host/storage/list", { prefix })).keys;
    },
  };
}
