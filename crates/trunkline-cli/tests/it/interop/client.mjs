// Takes steps with an official TypeScript client, and prints what it saw. `interop.rs` writes the order.
const { library, modern, target, steps } = JSON.parse(process.argv[2]);

const modules = {
  "@modelcontextprotocol/client": ["", "/stdio"],
  "@modelcontextprotocol/sdk": ["/client/index.js", "/client/stdio.js", "/client/streamableHttp.js"],
}[library];
const { Client, StdioClientTransport, StreamableHTTPClientTransport } = Object.assign(
  {},
  ...(await Promise.all(modules.map((path) => import(library + path)))),
);

const transport = target.url
  ? new StreamableHTTPClientTransport(new URL(target.url), {
      requestInit: { headers: { Authorization: `Bearer ${target.token}` } },
    })
  : new StdioClientTransport(target);

// The older library tells only its transport which revision was agreed.
let revision;
const setRevision = transport.setProtocolVersion?.bind(transport);
transport.setProtocolVersion = (agreed) => {
  revision = agreed;
  setRevision?.(agreed);
};

const client = new Client(
  { name: "interop", version: "1" },
  modern ? { versionNegotiation: { mode: "auto" } } : {},
);
await client.connect(transport);

function take(step) {
  if (step.tool) return client.callTool({ name: step.tool, arguments: step.arguments });
  if (step.prompt) return client.getPrompt({ name: step.prompt, arguments: step.arguments });
  if (step.resource) return client.readResource({ uri: step.resource });
  return client.listTools();
}

try {
  const results = [];
  for (const step of steps) results.push(await take(step));
  console.log(JSON.stringify({ revision: client.getNegotiatedProtocolVersion?.() ?? revision, results }));
} finally {
  await client.close();
}
