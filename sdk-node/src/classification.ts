import { assertOneOf } from "./choice.js";

export const CLASSIFICATIONS = ["PUBLIC", "INTERNAL", "CONFIDENTIAL", "RESTRICTED"] as const;

/** How sensitive data is, from least to most. */
export type Classification = (typeof CLASSIFICATIONS)[number];

/** The higher of two levels. `requested` comes from plugin code, where a typo must not pass for PUBLIC. */
export function raise(current: Classification | undefined, requested: unknown): Classification {
  assertOneOf("classification", requested, CLASSIFICATIONS);
  if (current === undefined) return requested;
  return CLASSIFICATIONS.indexOf(requested) > CLASSIFICATIONS.indexOf(current) ? requested : current;
}
