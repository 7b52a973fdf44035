// Enough of a browser to sign in with: cookies, redirects and forms.
// Usage: node browser.mjs URL FIELDS [STOP]. It prints the last status, then the last URL.

/** Opens `url` and submits each form with the values in `fields`, until a page has none or a URL has `stop`. */
export async function browse(url, fields, stop) {
  const cookies = new Map();
  let post = {};
  for (let step = 0; step < 30; step++) {
    if (stop && url.split("?")[0].includes(stop)) return { status: 302, url };
    const cookie = [...cookies].map((pair) => pair.join("=")).join("; ");
    const response = await fetch(url, { ...post, headers: { ...post.headers, cookie }, redirect: "manual" });
    for (const line of response.headers.getSetCookie()) cookies.set(...line.split(";")[0].split("="));
    const page = await response.text();
    const next = response.headers.get("location") ?? page.match(/action="(.*?)"/)?.[1];
    if (!next) return { status: response.status, url };
    const inputs = [...page.matchAll(/<input[^>]* name="(.*?)"(?: value="(.*?)")?/g)];
    const body = new URLSearchParams(inputs.map(([, name, value]) => [name, value ?? fields[name]]));
    post = inputs.length ? { method: "POST", body, headers: { origin: new URL(url).origin } } : {};
    url = new URL(next, url).href;
  }
  throw new Error("too many steps");
}

if (import.meta.main) {
  const [url, fields, stop] = process.argv.slice(2);
  const end = await browse(url, JSON.parse(fields), stop);
  console.log(end.status, end.url);
}
