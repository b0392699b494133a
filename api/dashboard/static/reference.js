// The API reference's form. It sends the body as it was typed, and shows whatever comes back.

const LONGEST_SHOWN = 200_000;
const form = document.getElementById("try");
const { method, path } = form?.dataset ?? {};

function address() {
  const query = new URLSearchParams(new FormData(form));
  const filled = path.replace(/\{(\w+)\}/g, (_, name) => {
    const value = query.get(name);
    // The browser would resolve it, and send the request to another route.
    if (/^\.\.?$/.test(value)) throw new Error(`${name} cannot be "${value}".`);
    query.delete(name);
    return encodeURIComponent(value);
  });
  for (const { value } of form.querySelectorAll("[data-pairs]")) {
    for (const pair of new URLSearchParams(value)) query.append(...pair);
  }
  return query.size ? `${filled}?${query}` : filled;
}

function indented(json) {
  // A number keeps its own digits, which a double may not hold.
  const exact = (_, value, context) => (typeof value === "number" && JSON.rawJSON?.(context.source)) || value;
  return JSON.stringify(JSON.parse(json, exact), null, 2);
}

function show(status, tone, sent, reply) {
  Object.assign(document.getElementById("status"), { textContent: status, className: `badge ${tone}` });
  document.getElementById("sent").textContent = sent;
  const exchange = document.getElementById("exchange");
  exchange.querySelector("pre").textContent = reply.length > LONGEST_SHOWN ? `${reply.slice(0, LONGEST_SHOWN)}\n(cut short)` : reply;
  exchange.hidden = false;
  exchange.scrollIntoView({ block: "nearest" });
}

async function send() {
  const url = address();
  if (method === "DELETE" && !confirm(`Send DELETE ${url}?`)) return;
  const started = performance.now();
  const body = form.querySelector("textarea")?.value;
  const response = await fetch(url, { method, body, headers: { "Content-Type": "application/json" } });
  const text = await response.text();
  const sent = `${method} ${url}, ${Math.round(performance.now() - started)} ms`;
  const isJson = text && response.headers.get("Content-Type")?.includes("json");
  show(`${response.status} ${response.statusText}`, response.ok ? "good" : "bad", sent, isJson ? indented(text) : text || "No content.");
}

form?.addEventListener("submit", async (event) => {
  event.preventDefault();
  if (form.ariaBusy) return;
  form.ariaBusy = "true";
  await send().catch((error) => show("No reply", "warn", "", error.message));
  form.ariaBusy = null;
});
