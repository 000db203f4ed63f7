// Drives Stockade's tools with the official client. It prints nothing unless something is wrong.
// Usage: mcp.js stdio|http [OPTION...]
"use strict";

const assert = require("node:assert/strict");
const { execFileSync } = require("node:child_process");
const { setTimeout: sleep } = require("node:timers/promises");
const { Client } = require("@modelcontextprotocol/sdk/client/index.js");
const { StdioClientTransport } = require("@modelcontextprotocol/sdk/client/stdio.js");
const { StreamableHTTPClientTransport } = require("@modelcontextprotocol/sdk/client/streamableHttp.js");

const { env } = process;
const [kind, ...options] = process.argv.slice(2);
const transport =
  kind === "stdio"
    ? new StdioClientTransport({ command: env.STOCKADE, args: ["mcp", ...options], env })
    : new StreamableHTTPClientTransport(new URL("/mcp", env.URL), { requestInit: { headers: { Authorization: "Bearer " + env.TOKEN } } });
const client = new Client({ name: "test", version: "1" });
const call = (name, given, more) => client.callTool({ name, arguments: given }, undefined, { timeout: 30_000, ...more });
const text = async (name, given) => (await call(name, given)).content[0].text;

async function cancelOnceItRuns(name, given) {
  const stop = new AbortController();
  const onprogress = ({ message }) => message.includes("running") && stop.abort("enough");
  await assert.rejects(call(name, given, { signal: stop.signal, onprogress }), /enough/);
}

async function until(condition) {
  for (let tries = 0; !(await condition()); await sleep(100)) assert.ok(++tries < 300, String(condition));
}

async function main() {
  await client.connect(transport);
  const { tools } = await client.listTools();
  assert.deepEqual(tools.map((tool) => tool.name), ["shell", "read_file", "write_file", "trial"]);

  await call("write_file", { path: "a b/$(c)", content: "é\n" });
  assert.equal(await text("read_file", { path: "a b/$(c)" }), "é\n");
  assert.equal(await text("shell", { command: "ls a*" }), "$(c)\n");
  assert.ok((await call("shell", { command: "false" })).isError);
  assert.ok((await call("shell", {})).isError);
  await assert.rejects(call("nothing", {}), /no tool/);
  await cancelOnceItRuns("shell", { command: "sleep 100" });
  await until(async () => !(await text("shell", { command: "cat /proc/*/comm" })).includes("sleep"));

  const passed = await call("trial", { input: "Go." });
  assert.deepEqual([passed.isError, passed.structuredContent.status, passed.structuredContent.output], [false, "success", "done"]);
  const failed = await call("trial", { input: "Go." });
  assert.deepEqual([failed.isError, failed.structuredContent.status], [true, "verify_failed"]);
  await cancelOnceItRuns("trial", { input: "Go." });
  await until(() => JSON.parse(execFileSync(env.STOCKADE, ["show", "--json", "last"])).status === "cancelled");

  await transport.terminateSession?.();
  await client.close();
}

main();
