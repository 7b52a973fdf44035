// Preloaded into Node.js: a test script imports the npm peers by name, though they are installed elsewhere.
const { registerHooks } = require("node:module");
const { join } = require("node:path");
const { pathToFileURL } = require("node:url");

const peers = pathToFileURL(join(process.env.TRUNKLINE_NPM_PEERS, "package.json")).href;

registerHooks({
  resolve(specifier, context, next) {
    try {
      return next(specifier, context);
    } catch (error) {
      if (error.code !== "ERR_MODULE_NOT_FOUND" || specifier.startsWith(".")) throw error;
      return next(specifier, { ...context, parentURL: peers });
    }
  },
});
