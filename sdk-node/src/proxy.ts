/**
 * Sends `fetch`, `http` and `https` through the sandbox's proxy, whose variables Node ignores.
 *
 * The gateway preloads this into every sandboxed Node process, with or without the SDK. It confines
 * nothing: the kernel does that. It only lets ordinary clients reach what is allowed.
 */

import type * as Http from "node:http";
import { createRequire } from "node:module";
import type * as Net from "node:net";
import type * as Tls from "node:tls";

type Connected = (error: Error | null, socket?: Net.Socket) => void;

interface Target {
  host: string;
  port: number;
  /** Absent for plain HTTP. */
  tls?: Tls.ConnectionOptions;
}

// Importing these as ES modules would load their lazy parts too, and slow every plugin's start.
const load = createRequire(import.meta.url);
const http = load("node:http") as typeof Http;
const https = load("node:https") as typeof Http;

function tunnel(proxy: URL, { host, port, tls }: Target, connected: Connected): void {
  const bareHost = host.replace(/^\[|\]$/g, "");
  const authority = `${bareHost.includes(":") ? `[${bareHost}]` : bareHost}:${String(port)}`;
  const request = http.request({
    method: "CONNECT",
    path: authority,
    headers: { host: authority },
    createConnection: () => (load("node:net") as typeof Net).connect(Number(proxy.port), proxy.hostname),
  });
  request.once("error", connected);
  request.once("connect", (response, socket) => {
    if (response.statusCode !== 200) {
      socket.destroy();
      connected(new Error(`gateway sandbox: ${response.statusMessage ?? "refused"}`));
    } else if (tls) {
      const isName = (load("node:net") as typeof Net).isIP(bareHost) === 0;
      const servername = tls.servername || (isName ? bareHost : undefined);
      connected(null, (load("node:tls") as typeof Tls).connect({ ...tls, servername, host: bareHost, socket }));
    } else {
      connected(null, socket);
    }
  });
  request.end();
}

/** On the prototypes, so that a library's own agent is covered too. */
function routeAgents(proxy: URL): void {
  for (const { Agent } of [http, https]) {
    const createConnection = (options: Tls.ConnectionOptions, connected: Connected): Net.Socket | undefined => {
      const [host, port] = [options.host ?? "localhost", Number(options.port)];
      // Some clients do honour the variables.
      if (host === proxy.hostname && port === Number(proxy.port)) {
        return (load("node:net") as typeof Net).connect(port, host);
      }
      tunnel(proxy, { host, port, ...(Agent === https.Agent && { tls: options }) }, connected);
      return undefined;
    };
    Object.assign(Agent.prototype, { createConnection });
  }
}

/** `fetch` has no public way to its dispatcher, but the first use leaves one under a well-known symbol. */
function routeFetch(proxy: URL): void {
  interface Origin {
    protocol: string;
    hostname: string;
    port: string;
  }
  const connect = ({ protocol, hostname, port }: Origin, connected: Connected): void => {
    const isSecure = protocol === "https:";
    tunnel(proxy, { host: hostname, port: Number(port) || (isSecure ? 443 : 80), ...(isSecure && { tls: {} }) }, connected);
  };
  const direct = globalThis.fetch;
  let dispatcher: object | undefined;
  globalThis.fetch = function fetch(input, init) {
    if (!dispatcher) {
      new Headers();
      const symbol = Symbol.for("undici.globalDispatcher.1");
      const { constructor } = Reflect.get(globalThis, symbol) as { constructor: new (options: object) => object };
      dispatcher = new constructor({ connect });
      Reflect.set(globalThis, symbol, dispatcher);
    }
    return direct(input, init);
  };
}

if (process.env.HTTPS_PROXY) {
  const proxy = new URL(process.env.HTTPS_PROXY);
  routeAgents(proxy);
  routeFetch(proxy);
}
