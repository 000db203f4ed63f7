// Reads a file of the workspace, and one beside it, through the file server that its arguments start.
"use strict";

const { resolve } = require("node:path");
const { Client } = require("@modelcontextprotocol/sdk/client/index.js");
const { StdioClientTransport } = require("@modelcontextprotocol/sdk/client/stdio.js");

async function main() {
  const [command, ...args] = process.argv.slice(2);
  const client = new Client({ name: "test", version: "1" });
  await client.connect(new StdioClientTransport({ command, args, env: process.env }));
  for (const path of ["a", "../outside/a"]) {
    const { content } = await client.callTool({ name: "read_text_file", arguments: { path: resolve(path) } });
    console.log(content[0].text.replace(/.*(ENOENT|does not exist).*/, "ENOENT"));
  }
  await client.close();
}

main();
