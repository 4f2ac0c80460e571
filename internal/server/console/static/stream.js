import { Refusal, request, sleep } from "./api.js";

/** A browser has six connections to a server, which hidden tabs must leave to the others. */
const whenHidden = (/** @type {boolean} */ hidden, /** @type {AbortSignal} */ signal) =>
  new Promise((resolve) => {
    const check = () => document.hidden === hidden && resolve(undefined);
    document.addEventListener("visibilitychange", check, { signal });
    check();
  });

/**
 * A large integer in a call's input stays as it was written, for the person who approves it.
 * @param {string} text
 */
const parse = (text) =>
  text.includes('tool_use"')
    ? JSON.parse(text, (_, value, /** @type {{ source: string }=} */ written = undefined) =>
        typeof value === "number" && written && written.source !== String(value) ? JSON.rawJSON(written.source) : value)
    : JSON.parse(text);

/**
 * @param {Response} response
 * @returns {AsyncGenerator<Wire[]>} the events of each part that arrives
 */
async function* events({ body }) {
  const reader = body?.pipeThrough(new TextDecoderStream()).getReader();
  for (let rest = "", part; reader && !(part = await reader.read()).done; ) {
    const lines = part.value.split("\n");
    lines[0] = rest + lines[0];
    rest = lines.pop() ?? "";
    yield lines.filter((line) => line.startsWith("data: ")).map((line) => parse(line.slice("data: ".length)));
  }
}

/**
 * Delivers each event of a stream once and in order, from the first, across lost connections.
 * It returns when the signal comes or the stream can have no more.
 * @param {string} path
 * @param {AbortSignal} signal
 * @param {(event: Wire) => void} deliver
 * @param {(connected: boolean) => void} report
 * @param {() => Promise<boolean>} over is asked after a clean end, which a proxy can cause too
 */
export async function follow(path, signal, deliver, report, over) {
  for (let last = "0", pause = 0; !signal.aborted; await sleep((pause = Math.min(pause + 250, 3000)))) {
    const attempt = new AbortController();
    const either = AbortSignal.any([signal, attempt.signal]);
    await whenHidden(false, either);
    whenHidden(true, either).then(() => attempt.abort());
    try {
      const response = await request(`${path}?event_deltas[]=agent.message`, { signal: either, headers: { "last-event-id": last } });
      report(true);
      for await (const batch of events(response)) {
        for (const event of batch) {
          [last, pause] = [event.id ?? last, 0];
          deliver(event);
          if (event.type === "session.deleted") return;
        }
      }
      if (await over()) return;
    } catch (error) {
      if (error instanceof Refusal) throw error;
      if (!either.aborted) report(false);
    } finally {
      attempt.abort();
    }
  }
}
