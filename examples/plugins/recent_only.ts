// Shortens a long history by forgetting its start, which costs no call to a model. In gateway.toml:
//
//   [slots]
//   compaction = "recent_only"

import { Plugin, PluginError } from "gateway-sdk";

export const manifest = {
  name: "recent_only",
  version: "1.0.0",
  description: "Compacts a history by keeping only its last few exchanges",
  provides: ["slot:recent_only"],
  config: [{ key: "exchanges", label: "How many exchanges to keep", default: "3" }],
};

const plugin = new Plugin();

plugin.setup(({ config }) => {
  const exchanges = Number(config.exchanges);
  if (!Number.isInteger(exchanges) || exchanges < 1) {
    throw new PluginError(`exchanges is ${JSON.stringify(config.exchanges)}. Set it to 1 or more.`);
  }

  plugin.slot("compaction", "recent_only", ({ messages }) => {
    // Cutting at a user's message never parts a tool call from its result.
    const starts = messages.flatMap(({ role }, index) => (role === "user" ? [index] : []));
    return messages.slice(starts.at(-exchanges) ?? 0);
  });
});

export default plugin;
