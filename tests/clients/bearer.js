// Adds a token to each request, for a suite that cannot send one.
// Usage: bearer.js PORT SERVICE_PORT TOKEN
"use strict";

const http = require("node:http");

const [own, port, token] = process.argv.slice(2);
const relay = (request, response) => {
  const headers = { ...request.headers, authorization: "Bearer " + token };
  const answer = (reply) => reply.pipe(response.writeHead(reply.statusCode, reply.headers));
  request.pipe(http.request({ host: "127.0.0.1", port, method: request.method, path: request.url, headers }, answer));
};
http.createServer(relay).listen(own, "127.0.0.1");
