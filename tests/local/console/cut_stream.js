// Runs a graph through the client. The first reply is cut after its first numbered event, as by a lost connection.
async () => {
  const { Api } = await import("/console/api.js");
  const [realFetch, resumedAt] = [fetch, []];
  window.fetch = async (url, options) => {
    const reply = await realFetch(url, options);
    if (url.endsWith("/stream") && options.method === "GET") resumedAt.push(options.headers["Last-Event-ID"]);
    if (!url.endsWith("/runs/stream")) return reply;
    const whole = await reply.text();
    const parts = [new TextEncoder().encode(whole.slice(0, whole.indexOf("id: 1\n\n") + 12))];
    const pull = (body) =>
      parts.length
        ? body.enqueue(parts.pop())
        : new Promise((done) => (window.cut = done)).then(() => body.error(new TypeError("lost")));
    return new Response(new ReadableStream({ pull }), reply);
  };
  const api = new Api("", () => window.bearer);
  const body = {
    assistant_id: "trip",
    input: { wish: "x" },
    stream_mode: "updates",
    if_not_exists: "create",
  };
  const seen = [];
  for await (const { event, data } of api.run("t", body)) {
    seen.push(event === "updates" ? Object.keys(data)[0] : event);
    if (seen.length === 2) window.cut();
  }
  return { seen, resumedAt };
};
