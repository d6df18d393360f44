// Gives a token to the deploy program and to no other command of the `bash` tool. During a freeze
// it withholds the token, and turns deploys down before anyone is asked. In gateway.toml:
//
//   [plugins.deploy_env]
//   config = { program = "/usr/local/bin/deploy", token = "${DEPLOY_TOKEN}" }

import { Plugin, type Context } from "gateway-sdk";

export const manifest = {
  name: "deploy_env",
  version: "1.0.0",
  description: "Sets DEPLOY_TOKEN for the deploy program, and refuses deploys during a freeze",
  provides: ["interceptor:shell.env", "interceptor:permission.ask"],
  config: [
    { key: "program", hint: "Keep it outside the workspace, which the agent can write", required: true },
    { key: "token", type: "secret", required: true },
    { key: "deploys", type: "select", options: ["open", "frozen"], default: "open" },
  ],
};

/** Only plain words count: with `;`, `|` or `$`, the shell could hand the token to something else. */
function isDeploy(command: string, { config }: Context): boolean {
  return /^[\w ./=:-]+$/.test(command) && command.trim().split(" ")[0] === config.program;
}

const plugin = new Plugin();

plugin.intercept("shell.env", ({ command, env }, ctx) => {
  if (isDeploy(command, ctx) && ctx.config.deploys !== "frozen") env.DEPLOY_TOKEN = String(ctx.config.token);
});

plugin.intercept("permission.ask", ({ category, args }, ctx) => {
  if (category !== "bash" || !isDeploy(String(args.command), ctx)) return undefined;
  return ctx.config.deploys === "frozen" ? { block: "Deploys are frozen." } : undefined;
});

export default plugin;
