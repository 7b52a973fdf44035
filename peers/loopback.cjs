// Preloaded into Node.js peers: a server that names no host listens on loopback, not on every interface.
const { Server } = require("node:net");

// `listen(port, host)` looks the host up asynchronously, which breaks callers that read `address()` at
// once. So the host is supplied one level down, where Node.js binds.
const bind = Server.prototype._listen2;
Server.prototype._listen2 = function (host, port, family, backlog, descriptor, ...rest) {
  const everyInterface = !host && port >= 0 && typeof descriptor !== "number";
  const where = everyInterface ? ["127.0.0.1", port, 4] : [host, port, family];
  return bind.call(this, ...where, backlog, descriptor, ...rest);
};
