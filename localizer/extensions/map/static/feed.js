// Asks the daemon for frame after frame, for as long as the page can be seen.

const TYPES = {
  float64: Float64Array,
  float32: Float32Array,
  int32: Int32Array,
  uint8: Uint8Array,
};
const SHORTEST_GAP_MS = 90;
const LINKS_EVERY_MS = 2000;
const PATIENCE_MS = 12000; // the daemon answers within a few seconds, even with no news
const RETRY_MS = 1000;

const pause = (ms) => new Promise((resume) => setTimeout(resume, ms));

async function get(url) {
  const reply = await fetch(url, { cache: "no-store", signal: AbortSignal.timeout(PATIENCE_MS) });
  if (reply.status === 401) location.reload(); // the token has changed
  if (!reply.ok) throw new Error(`${url}: ${reply.status}`);
  return reply;
}

function decode(buffer) {
  const length = new DataView(buffer).getUint32(0, true);
  const frame = JSON.parse(new TextDecoder().decode(new Uint8Array(buffer, 4, length)));
  for (const [name, [type, offset, count]] of Object.entries(frame.arrays)) {
    frame[name] = new TYPES[type](buffer, 4 + length + offset, count);
  }
  return frame;
}

export async function follow({ onLayout, onFrame, onLost }) {
  let last = { run: "", cycle: 0, roster: 0 };
  let linksAt = -Infinity;
  for (;;) {
    while (document.hidden) {
      await new Promise((resume) => {
        document.addEventListener("visibilitychange", resume, { once: true });
      });
    }
    const began = performance.now();
    const query = new URLSearchParams({ run: last.run, cycle: last.cycle, roster: last.roster });
    if (began - linksAt > LINKS_EVERY_MS) query.set("links", "");
    let frame, layout;
    try {
      const reply = await get(`frame?${query}`);
      if (reply.status === 204) continue;
      frame = decode(await reply.arrayBuffer());
      if (frame.run !== last.run) layout = await (await get("layout")).json();
    } catch {
      onLost();
      await pause(RETRY_MS);
      continue;
    }
    if (layout) onLayout(layout);
    onFrame(frame);
    last = frame;
    if (frame.linkEnds) linksAt = began;
    await pause(began + SHORTEST_GAP_MS - performance.now());
  }
}
