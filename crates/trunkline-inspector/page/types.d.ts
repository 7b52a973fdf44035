// The shapes that the page's modules share.

/** Whatever a server or the gateway sent. */
// biome-ignore lint/suspicious/noExplicitAny: its shape is checked where it is used
type Untyped = any;

/** Draws a view, which stops its work when the signal is aborted. */
type View = (signal: AbortSignal) => HTMLElement;

type Block = Record<string, Untyped>;
type Notice = { method: string; params?: Record<string, Untyped> };
type Schema = { [keyword: string]: Untyped; variants?: Schema[] };

interface Call {
  method: string;
  params: Record<string, Untyped>;
  view: HTMLElement;
  time: number;
  outcome: string;
  /** The length of its result, while that is kept. */
  size: number;
}

interface Finding {
  rule: string;
  severity: string;
  server: string;
  kind: string;
  name: string;
  pointer: string;
  message: string;
  fix: string;
}

/** A tool, prompt, resource or template. */
interface Item {
  kind: string;
  name: string;
  server: string | null;
  original: string | null;
  definition: Record<string, Untyped>;
  tokens: number;
  withheld: boolean;
  description: string;
  findings: Finding[];
}

interface ServerStatus {
  name: string;
  state: string;
  command: string | null;
  revision: string | null;
  tools: number;
  tokens: number;
  lastError: string | null;
}

type Excerpt = { text: string; bytes: number; cut: boolean };

/** A message, and its reply if it has one. */
interface Exchange {
  id: number;
  time: string;
  side: string;
  peer: string;
  sent: boolean;
  method: string;
  subject: string | null;
  status: string;
  message: Excerpt;
  reply: Excerpt | null;
  milliseconds: number | null;
}
