import { Plugin, t } from "gateway-sdk";

const plugin = new Plugin();

plugin.tool(
  "greet",
  { description: "Greet someone by name.", args: { name: t.string() } },
  ({ name }) => `Hello, ${name}!`,
);

export default plugin;
