// An HTTP server whose query names a fault. Usage: server.js PORT UPSTREAM_PORT_OR_0
const crypto = require("node:crypto");
const http = require("node:http");
const { setTimeout: sleep } = require("node:timers/promises");
const { promisify } = require("node:util");

const [port, upstream] = process.argv.slice(2).map(Number);
const agent = new http.Agent({ keepAlive: true });

function compute() {
  const stop = Date.now() + 300;
  while (Date.now() < stop);
}

function askUpstream(fault) {
  const options = { host: "127.0.0.1", port: upstream, path: `/stock/100?${fault}`, agent };
  return new Promise((done) => http.get(options, (reply) => reply.resume().on("end", done)));
}

async function handle(path, fault) {
  if (upstream) await askUpstream(fault);
  else if (path === "/report") await sleep(300);
  else if (fault === "sleep") await sleep(250);
  else if (fault === "block") compute();
  else if (fault === "block-later") setTimeout(compute, 20);
  else if (fault === "hand-off") await promisify(crypto.pbkdf2)("word", "salt", 6e5, 64, "sha512");
}

const server = http.createServer(async (request, reply) => {
  const [path, fault = ""] = request.url.split("?");
  await handle(path, fault);
  reply.end("ok\n");
});
server.keepAliveTimeout = 60000;
server.listen(port, "127.0.0.1");
