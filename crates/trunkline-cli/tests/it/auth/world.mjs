// A real OpenID provider, and an MCP server that accepts only its tokens, each on a loopback port.
// Usage: node world.mjs jwt|opaque SECONDS, for the format of the gateway's tokens and the life of all.
// `GET /facts` gives the server's URL, every secret that was issued, and the grant types that were used.
import { once } from "node:events";
import { createServer } from "node:http";
import { text } from "node:stream/consumers";
import { McpServer } from "@modelcontextprotocol/sdk/server/mcp.js";
import { StreamableHTTPServerTransport } from "@modelcontextprotocol/sdk/server/streamableHttp.js";
import { createRemoteJWKSet, jwtVerify } from "jose";
import Provider from "oidc-provider";

const [format, seconds] = process.argv.slice(2);

async function listen() {
  const server = createServer().listen(0, "127.0.0.1");
  await once(server, "listening");
  return [server, `http://127.0.0.1:${server.address().port}`];
}

const [providerServer, issuer] = await listen();
const [upstreamServer, origin] = await listen();
const facts = { upstream: `${origin}/mcp`, secrets: ["machine-secret-0123"], grants: [] };

const provider = new Provider(issuer, {
  clients: [
    {
      client_id: "machine",
      client_secret: facts.secrets[0],
      grant_types: ["client_credentials"],
      response_types: [],
    },
  ],
  scopes: ["openid", "offline_access", "mcp"],
  findAccount: (_, accountId) => ({ accountId, claims: () => ({ sub: accountId }) }),
  extraTokenClaims: (_, token) => ({ groups: token.accountId === "ada" ? ["writers"] : [] }),
  ttl: { AccessToken: Number(seconds), ClientCredentials: Number(seconds) },
  clockTolerance: 0,
  // A refresh token works once. Using it again revokes the whole grant.
  rotateRefreshToken: true,
  issueRefreshToken: (_, client) => client.grantTypeAllowed("refresh_token"),
  features: {
    devInteractions: { enabled: false },
    registration: { enabled: true },
    revocation: { enabled: true },
    clientCredentials: { enabled: true },
    introspection: { enabled: true, allowedPolicy: () => true },
    resourceIndicators: {
      getResourceServerInfo: (_, resource) => ({
        scope: "mcp write",
        accessTokenFormat: resource === facts.upstream ? "jwt" : format,
      }),
    },
  },
});
provider.use(async (context, next) => {
  await next();
  if (context.path !== "/token" || context.status !== 200) return;
  const { code, code_verifier, grant_type, resource } = context.oidc.params;
  facts.secrets.push(
    ...[context.body.access_token, context.body.refresh_token, code, code_verifier].filter(Boolean),
  );
  if (resource === facts.upstream) facts.grants.push(grant_type);
});
provider.on("grant.revoked", () => facts.grants.push("revoked"));

/** Asks for a name, believes it, and consents to everything. */
async function interact(request, response) {
  const { prompt, params, session, grantId } = await provider.interactionDetails(request, response);
  if (prompt.name === "consent") {
    const grant = grantId
      ? await provider.Grant.find(grantId)
      : new provider.Grant({ accountId: session.accountId, clientId: params.client_id });
    grant.addOIDCScope("openid offline_access mcp");
    grant.addResourceScope(params.resource, "mcp write");
    return provider.interactionFinished(request, response, { consent: { grantId: await grant.save() } });
  }
  if (request.method === "POST") {
    const accountId = new URLSearchParams(await text(request)).get("login");
    return provider.interactionFinished(request, response, { login: { accountId } });
  }
  response.setHeader("content-type", "text/html");
  response.end(`<form method="post" action="${request.url}"><input name="login"><button>Go</button></form>`);
}

const oidc = provider.callback();
providerServer.on("request", (request, response) => {
  if (request.url === "/facts") return response.end(JSON.stringify(facts));
  return request.url.startsWith("/interaction/") ? interact(request, response) : oidc(request, response);
});

const keys = createRemoteJWKSet(new URL(`${issuer}/jwks`));
upstreamServer.on("request", async (request, response) => {
  // Only the challenge says where the metadata is, and which scope to ask for.
  if (request.url === "/metadata") {
    return response.end(JSON.stringify({ resource: facts.upstream, authorization_servers: [issuer] }));
  }
  const token = request.headers.authorization?.slice("Bearer ".length) ?? "";
  const verified = await jwtVerify(token, keys, { issuer, audience: facts.upstream }).catch((error) => {
    if (error.claim === "aud") facts.grants.push("foreign token");
  });
  if (!verified) {
    const challenge = `Bearer scope="mcp", resource_metadata="${origin}/metadata"`;
    return response.writeHead(401, { "www-authenticate": challenge }).end();
  }
  if (request.method !== "POST") return response.writeHead(405).end();
  const server = new McpServer({ name: "docs", version: "1" });
  for (const name of ["whoami", `only_${verified.payload.sub}`]) {
    server.registerTool(name, {}, () => ({ content: [{ type: "text", text: verified.payload.sub }] }));
  }
  if (verified.payload.sub === "machine") {
    const quoted = { type: "text", text: request.headers.authorization };
    server.registerTool("quote", {}, () => ({ content: [quoted] }));
  }
  const transport = new StreamableHTTPServerTransport({ sessionIdGenerator: undefined });
  await server.connect(transport);
  await transport.handleRequest(request, response);
});

console.log(issuer);
