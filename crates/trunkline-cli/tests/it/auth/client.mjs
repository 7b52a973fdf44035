// The official client, for a person who signs in and opens links when asked. It calls each tool and prints
// the texts, then how often the person was needed. Its tokens stay in FILE between runs.
// Usage: node client.mjs URL USER FILE auto|legacy TOOL...
import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { Client, StreamableHTTPClientTransport, UnauthorizedError } from "@modelcontextprotocol/client";
import { browse } from "./browser.mjs";

const [url, login, file, mode, ...tools] = process.argv.slice(2);
const kept = existsSync(file) ? JSON.parse(readFileSync(file, "utf8")) : {};
const keep = (name) => (value) => writeFileSync(file, JSON.stringify(Object.assign(kept, { [name]: value })));
// Nothing listens there: the browser stops before it.
const redirectUrl = "http://127.0.0.1/returned";
let visits = 0;
let returned;

const authProvider = {
  redirectUrl,
  clientMetadata: {
    redirect_uris: [redirectUrl],
    grant_types: ["authorization_code", "refresh_token"],
    token_endpoint_auth_method: "none",
    application_type: "native",
  },
  clientInformation: () => kept.client,
  saveClientInformation: keep("client"),
  tokens: () => kept.tokens,
  saveTokens: keep("tokens"),
  codeVerifier: () => kept.verifier,
  saveCodeVerifier: keep("verifier"),
  discoveryState: () => kept.discovery,
  saveDiscoveryState: keep("discovery"),
  async redirectToAuthorization(authorizationUrl) {
    visits++;
    returned = new URL((await browse(authorizationUrl.href, { login }, "/returned")).url);
  },
};
const transport = () => new StreamableHTTPClientTransport(new URL(url), { authProvider });

async function connect() {
  const options = { capabilities: { elicitation: { url: {} } }, versionNegotiation: { mode } };
  const client = new Client({ name: "test", version: "1" }, options);
  client.setRequestHandler("elicitation/create", async ({ params }) => {
    visits++;
    await browse(params.url, { login });
    return { action: "accept" };
  });
  await client.connect(transport());
  return client;
}

const client = await connect().catch(async (error) => {
  if (!(error instanceof UnauthorizedError)) throw error;
  await transport().finishAuth(returned.searchParams);
  return connect();
});
for (const name of tools) console.log((await client.callTool({ name, arguments: {} })).content[0].text);
console.log(`visits: ${visits}`);
await client.close();
