/** Framing: one message a line, with as few reads and writes as the traffic allows. */

import type { Readable } from "node:stream";
import type { Stdio } from "./stdio.js";

export function readLines(input: Readable, onLine: (line: string) => void): void {
  let unfinished = "";
  input.setEncoding("utf8");
  input.on("data", (chunk: string) => {
    let start = 0;
    for (let end = chunk.indexOf("\n"); end !== -1; end = chunk.indexOf("\n", start)) {
      onLine(unfinished + chunk.slice(start, end));
      unfinished = "";
      start = end + 1;
    }
    unfinished += chunk.slice(start);
  });
}

/** Gathers the lines of one turn of the event loop into one write. */
export class LineWriter {
  maxLineBytes = 16 * 1024 * 1024;
  readonly #write: Stdio["write"];
  #queued = "";

  constructor(write: Stdio["write"]) {
    this.#write = write;
  }

  fits(line: string): boolean {
    // A UTF-16 unit takes at most three bytes, which spares counting for all but the longest lines.
    return line.length * 3 <= this.maxLineBytes || Buffer.byteLength(line) <= this.maxLineBytes;
  }

  queue(line: string): void {
    if (this.#queued === "") setImmediate(() => this.flush());
    this.#queued += line + "\n";
  }

  /** Writes what is queued. `written` runs once that and everything before it has left the process. */
  flush(written?: () => void): void {
    if (this.#queued !== "" || written) this.#write(this.#queued, written);
    this.#queued = "";
  }
}
