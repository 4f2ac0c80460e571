// The browser keeps a token, which only this origin can read, and never a key.
const STORED = "wakeful.sign-in";

/** @returns {{ token: string, key: Wire } | null} */
export const signedIn = () => JSON.parse(localStorage.getItem(STORED) ?? "null");

export const mayWrite = () => ["admin", "member"].includes(signedIn()?.key.role);

export function signOut() {
  localStorage.removeItem(STORED);
  dispatchEvent(new Event("hashchange"));
}

/** The server's answer that a request is wrong, as against a failure to reach it. */
export class Refusal extends Error {}

/** @param {Response} response */
async function checked(response) {
  if (response.ok) return response;
  const body = await response.json().catch(() => null);
  const message = body?.error?.message ?? `The server answered ${response.status}.`;
  throw response.status < 500 && response.status !== 429 ? new Refusal(message) : new Error(message);
}

/**
 * @param {string} path
 * @param {RequestInit} init
 */
const reach = (path, init) =>
  fetch(path, init).catch((cause) => Promise.reject(new Error("The server cannot be reached. Is it running?", { cause })));

/** @param {{ code: string } | { key: string }} proof */
export async function signIn(proof) {
  const response = await checked(await reach("sign-in", { method: "POST", body: JSON.stringify(proof) }));
  localStorage.setItem(STORED, await response.text());
}

/**
 * @param {string} path
 * @param {RequestInit} init
 */
export async function request(path, init = {}) {
  const headers = { "x-api-key": signedIn()?.token ?? "", "anthropic-version": "2023-06-01", ...init.headers };
  let response = await reach(path, { ...init, headers });
  for (let waits = 0; response.status === 429 && waits < 5; waits++) {
    await sleep(Number(response.headers.get("retry-after-ms") ?? 1000) * (1 + Math.random()));
    response = await reach(path, { ...init, headers });
  }
  if (response.status === 401 && signedIn()) signOut();
  return checked(response);
}

/**
 * @param {string} path
 * @returns {Promise<Wire>}
 */
export const get = async (path) => (await request(path)).json();

/**
 * Returns a list's first thousand.
 * @param {string} path
 * @returns {Promise<Wire[]>}
 */
export async function list(path) {
  const all = [];
  for (let page = ""; page !== null && all.length < 1000; ) {
    const found = await get(paged(path, page));
    all.push(...found.data);
    page = found.next_page ?? null;
  }
  return all;
}

/**
 * @param {string} path
 * @param {string} page
 */
export const paged = (path, page) => `${path}${path.includes("?") ? "&" : "?"}limit=50${page && `&page=${encodeURIComponent(page)}`}`;

/**
 * @param {string} path
 * @param {Wire | FormData} body
 * @returns {Promise<Wire>}
 */
export async function post(path, body = {}) {
  const init = body instanceof FormData ? { body } : { body: JSON.stringify(body), headers: { "content-type": "application/json" } };
  return (await request(path, { method: "POST", ...init })).json();
}

/**
 * Returns the patch that makes an object's metadata what is wanted, since the API keeps the keys that one leaves out.
 * @param {Wire} old
 * @param {Wire} wanted
 */
export const metadataPatch = (old, wanted) => ({ ...Object.fromEntries(Object.keys(old).map((key) => [key, null])), ...wanted });

/** @param {string} path */
export const remove = (path) => request(path, { method: "DELETE" });

/**
 * @param {string} path
 * @param {string} name
 */
export async function download(path, name) {
  const content = new Blob([await (await request(path)).blob()], { type: "application/octet-stream" });
  const anchor = Object.assign(document.createElement("a"), { href: URL.createObjectURL(content), download: name });
  anchor.click();
  setTimeout(() => URL.revokeObjectURL(anchor.href), 60_000);
}

/** @param {number} ms */
export const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));
