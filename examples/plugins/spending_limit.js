// A policy that stops any tool from being called with too large an `amount`.

import { allow, deny, Plugin, PluginError } from "gateway-sdk";

export const manifest = {
  name: "spending_limit",
  version: "1.0.0",
  description: "Denies tool calls whose amount is over a limit",
  provides: ["policy:spending_limit"],
  config: [{ key: "limit", label: "Largest amount allowed", type: "text", default: "500" }],
};

const plugin = new Plugin();

plugin.setup(({ config }) => {
  const limit = toNumber(config.limit ?? 500);
  if (!Number.isFinite(limit)) {
    throw new PluginError(`limit is ${JSON.stringify(config.limit)}. Set it to a number, such as 500.`);
  }

  plugin.policy("spending_limit", {
    check({ args }) {
      if (args.amount == null) return allow();
      const amount = toNumber(args.amount);
      // A tool might still make sense of "1,000", so what cannot be compared does not pass.
      if (Number.isNaN(amount)) return deny(`The amount ${JSON.stringify(args.amount)} is not a number.`);
      return amount > limit ? deny(`The amount ${amount} is over the spending limit of ${limit}.`) : allow();
    },
  });
});

/** @param {unknown} value A number, or text that spells one. */
function toNumber(value) {
  if (typeof value === "string" && value.trim() !== "") return Number(value);
  return typeof value === "number" ? value : NaN;
}

export default plugin;
