// Answers the `web_search` tool from a SearXNG server. In gateway.toml:
//
//   [slots]
//   web_search = "searxng"
//
//   [plugins.searxng]
//   config = { base_url = "http://localhost:8888" }
//   endpoints = ["http://localhost:8888"]

import { Plugin, PluginError } from "gateway-sdk";

export const manifest = {
  name: "searxng",
  version: "1.0.0",
  description: "Searches the web through a SearXNG server",
  provides: ["slot:searxng"],
  config: [{ key: "base_url", label: "The server's address", required: true }],
};

interface Page {
  results?: { title?: string; url?: string; content?: string | null }[];
}

const plugin = new Plugin();

plugin.slot("web_search", "searxng", async ({ query, limit }, { config, signal }) => {
  const url = new URL(`${String(config.base_url).replace(/\/$/, "")}/search`);
  url.search = new URLSearchParams({ q: query, format: "json" }).toString();

  const response = await fetch(url, { signal });
  if (!response.ok) {
    await response.body?.cancel();
    throw new PluginError(
      `base_url answered ${response.status}. Check that it is among this plugin's endpoints, ` +
        "and that search.formats in SearXNG's settings.yml includes json.",
    );
  }
  const { results = [] } = (await response.json()) as Page;
  return results.slice(0, limit).map(({ title, url, content }) => ({ title, url, snippet: content ?? "" }));
});

export default plugin;
