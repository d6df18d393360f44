import type { Classification } from "./classification.js";
import type { JsonObject } from "./wire/json.js";

/** A result with more than text. It is a class so that no JSON value can be mistaken for one. */
export class ToolResult {
  readonly text: string;
  readonly isError: boolean;
  readonly classification: Classification | undefined;
  /** MCP content blocks. */
  readonly content: JsonObject[] | undefined;

  constructor(result: Partial<ToolResult>) {
    this.text = result.text ?? "";
    this.isError = result.isError ?? false;
    this.classification = result.classification;
    this.content = result.content;
  }
}

export interface WireResult {
  text: string;
  is_error?: true;
  classification?: Classification;
  content?: JsonObject[];
}
