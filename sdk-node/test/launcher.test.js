import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { cpSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { folderWith, Host, LAUNCHER, pluginWith, ROOT } from "./host.js";

const GREETER = `new Plugin().tool("greet", { description: "Greet." }, () => "hello")`;
const ESM = `import { Plugin } from "gateway-sdk"; const plugin = ${GREETER};`;
const COMMONJS = `const { Plugin } = require("gateway-sdk"); const plugin = ${GREETER};`;

async function assertGreets(host) {
  await host.initialize();
  assert.deepEqual(await host.call("greet"), { text: "hello" });
}

for (const [form, source] of Object.entries({
  "a default export": `${ESM} export default plugin;`,
  "module.exports": `${COMMONJS} module.exports = plugin;`,
  "CommonJS compiled from ESM": `${COMMONJS} exports.__esModule = true; exports.default = plugin;`,
  "a file that calls run": `${ESM} plugin.run();`,
  "a file that calls run and exports": `${ESM} plugin.run(); export default plugin;`,
})) {
  test(`the launcher serves ${form}`, async (context) => {
    const host = new Host(context, folderWith(context, { "main.js": source }));
    await assertGreets(host);
    assert.deepEqual(host.junk, []);
  });
}

test("a plugin may bring its own copy of the SDK", async (context) => {
  const folder = folderWith(context, { "main.js": `${ESM} export default plugin;` });
  for (const part of ["dist", "package.json"]) {
    cpSync(join(ROOT, "sdk-node", part), join(folder, "node_modules/gateway-sdk", part), { recursive: true });
  }
  await assertGreets(new Host(context, folder));
});

test("without the launcher, a print before run does not run into a reply", async (context) => {
  const source = `${ESM} console.log("line"); process.stdout.write("hi"); plugin.run(); console.log("after");`;
  const host = new Host(context, folderWith(context, { "main.js": source }), { args: ["main.js"] });
  await assertGreets(host);
  assert.deepEqual(host.junk, ["line", "hi"]);
  assert.deepEqual(await host.close(), { status: 0, stderr: "after\n" });
});

test("children and raw writes reach the log and cannot touch the wire", async (context) => {
  const host = pluginWith(
    context,
    `import { execSync } from "node:child_process";
     import { writeSync } from "node:fs";
     process.stdout.write("import ");
     plugin.tool("noisy", {}, async () => {
       writeSync(1, "raw ");
       execSync("cat && printf child", { stdio: "inherit" });
       return process.stdin.toArray();
     });`,
  );
  await host.initialize();
  assert.deepEqual(await host.call("noisy"), { text: "[]" });
  assert.deepEqual(await host.close(), { status: 0, stderr: "import raw child" });
  assert.deepEqual(host.junk, []);
});

test("over sockets, console.log still goes to the log", async (context) => {
  const folder = folderWith(context, { "main.js": `${ESM} console.log("hi"); export default plugin;` });
  const host = new Host(context, folder, { sockets: true });
  await assertGreets(host);
  assert.deepEqual(await host.close(), { status: 0, stderr: "hi\n" });
});

for (const [problem, source, expected] of [
  ["throws at import", `throw new Error("boom");`, /Error: boom\n\s+at .*main\.js:1/],
  ["exports no plugin", `${ESM} setInterval(() => {}, 1000);`, /main\.js exports no plugin/],
  ["runs two plugins", `${ESM} plugin.run(); new Plugin().run();`, /Another Plugin is already running/],
]) {
  test(`a file that ${problem} fails and says so`, async (context) => {
    const { status, stderr } = await new Host(context, folderWith(context, { "main.js": source })).close();
    assert.equal(status, 1);
    assert.match(stderr, expected);
  });
}

const MISTYPED = `export const fine = 1;\nconst broken = ;\n`;

for (const [place, files, expected] of [
  ["the entry", { "main.js": MISTYPED }, /main\.js:2\n/],
  ["an imported file", { "main.js": `import "./util.js";`, "util.js": MISTYPED }, /util\.js:2\n/],
  ["an .mjs file", { "main.js": `import "./util.mjs";`, "util.mjs": MISTYPED }, /util\.mjs:2\n/],
]) {
  test(`a syntax error in ${place} is located`, async (context) => {
    const { status, stderr } = await new Host(context, folderWith(context, files)).close();
    assert.equal(status, 1);
    assert.match(stderr, expected);
    assert.match(stderr, /SyntaxError: Unexpected token ';'/);
  });
}

test("a stray rejection is logged, and calls go on", async (context) => {
  const host = pluginWith(context, `plugin.tool("leak", {}, () => void Promise.reject(new Error("stray")));`);
  await host.initialize();
  assert.deepEqual(await host.call("leak"), { text: "" });
  assert.deepEqual(await host.request("ping"), {});
  const { status, stderr } = await host.close();
  assert.equal(status, 0);
  assert.match(stderr, /Unhandled rejection: Error: stray/);
});

test("an id too large for a number is echoed and cancelled exactly", () => {
  const input = `{"id":1,"method":"initialize","params":{"protocol_versions":[1]}}
    {"id":9007199254740993,"method":"tool/call","params":{"name":"wait"}}
    {"method":"$/cancel","params":{"id":9007199254740993}}\n`;
  const args = [LAUNCHER, join(ROOT, "tests/fixtures/wire/wire.mjs")];
  const { stdout } = spawnSync(process.execPath, args, { input, encoding: "utf8" });
  assert.match(stdout, /"id":9007199254740993,"error":\{"code":-32800/);
});
