// NODE_OPTIONS loads this ahead of every program, for two variables that Node ignores
// in part: HTTPS_PROXY in fetch and WebSocket before 22.21 and 24, and NODE_PATH in import.
"use strict";

/** @typedef {{ hostname: string, port: string, protocol: string, servername?: string | null }} Target */
/** @typedef {(error: Error | null, socket: import("node:net").Socket | null) => void} Done */

/**
 * Opens a connection for fetch, through the proxy unless NO_PROXY names the host.
 * @param {Target} target
 * @param {Done} done
 */
function connect({ hostname, port, protocol, servername }, done) {
  const host = hostname.replace(/^\[|\]$/g, "");
  const number = Number(port) || (protocol === "https:" ? 443 : 80);
  const fail = (/** @type {Error} */ error) => done(error, null);

  const opened = (/** @type {import("node:net").Socket} */ socket) => {
    if (protocol !== "https:") return done(null, socket);
    const secure = require("node:tls").connect({ socket, host, servername: servername || undefined, ALPNProtocols: ["http/1.1"] });
    secure.once("error", fail).once("secureConnect", () => done(null, secure.off("error", fail)));
  };

  const proxy = process.env.HTTPS_PROXY;
  if (!proxy || (process.env.NO_PROXY ?? "").split(",").includes(host)) {
    const socket = require("node:net").connect(number, host);
    socket.once("error", fail).once("connect", () => opened(socket.off("error", fail)));
    return;
  }
  const path = `${host.includes(":") ? `[${host}]` : host}:${number}`;
  require("node:http")
    .request(proxy, { method: "CONNECT", path, headers: { host: path }, agent: false })
    .once("error", fail)
    .once("connect", (response, socket) => {
      if (response.statusCode === 200) return opened(socket);
      socket.destroy();
      fail(new Error(response.statusMessage));
    })
    .end();
}

let ready = false;

// Node keeps its Agent class to itself, but leaves an instance where its own
// and any installed copy of undici look for the default.
function useProxy() {
  if (ready) return;
  ready = true;
  const slot = Symbol.for("undici.globalDispatcher.1");
  new Headers(); // loads undici
  const Agent = Reflect.get(globalThis, slot)?.constructor;
  if (Agent?.name === "Agent") Reflect.set(globalThis, slot, new Agent({ connect }));
}

// Loading undici takes time, so it waits for the first use of either.
const plainFetch = globalThis.fetch;
if (typeof plainFetch === "function" && !process.allowedNodeEnvironmentFlags.has("--use-env-proxy")) {
  globalThis.fetch = function fetch(input, init) {
    useProxy();
    return plainFetch(input, init);
  };
  const load = Object.getOwnPropertyDescriptor(globalThis, "WebSocket")?.get;
  if (load) {
    Object.defineProperty(globalThis, "WebSocket", {
      get() {
        useProxy();
        return load.call(globalThis);
      },
    });
  }
}

/**
 * Looks for what an import has not found as if from a file at fallback.
 * @param {string} fallback
 * @returns {import("node:module").ResolveHook}
 */
const resolver = (fallback) => async (specifier, context, next) => {
  try {
    return await next(specifier, context);
  } catch (error) {
    if (/^[./]/.test(specifier)) throw error;
    return Promise.resolve(next(specifier, { ...context, parentURL: fallback })).catch(() => Promise.reject(error));
  }
};

// A link at /node_modules would do too, but npm would take / for every new project's root.
const library = `${process.env.WAKEFUL_PACKAGES}/lib/`;
if (process.env.WAKEFUL_PACKAGES && require("node:worker_threads").isMainThread && require("node:fs").existsSync(`${library}node_modules`)) {
  const source = `export const resolve = (${resolver})(${JSON.stringify(require("node:url").pathToFileURL(library).href)})`;
  require("node:module").register?.(`data:text/javascript,${encodeURIComponent(source)}`);
}
