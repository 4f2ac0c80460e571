// The globals that a script has beside the language's own. The interpreter calls this function
// before the script's source. A script can tamper with all that is here and harm only itself,
// because the host enforces the limits.

/**
 * @typedef {object} Host
 * @property {string} kind "workflow" or "tools"
 * @property {(text: string) => void} print
 * @property {(name: string, input: string) => number} request returns the request's number
 * @property {(error: unknown) => string} describe returns an error's text, with the script's line
 */

(function (/** @type {Host} */ host) {
  "use strict";

  const { parse, stringify } = JSON;

  // Printing

  /**
   * Writes an object as JSON, and spells out what JSON would drop or refuse.
   * @param {object} root
   */
  function inspect(root) {
    /** @type {{original: unknown, shown: unknown}[]} */
    const ancestors = [];
    return stringify(root, function (_, value) {
      if (typeof value === "bigint") return `${value}n`;
      if (typeof value !== "object" || value === null) return value;
      if (value instanceof Error || value instanceof RegExp) return String(value);
      while (ancestors.length > 0 && ancestors[ancestors.length - 1].shown !== this) ancestors.pop();
      if (ancestors.some((ancestor) => ancestor.original === value)) return "[Circular]";
      if (value instanceof Promise) return "[Promise]";
      const shown = value instanceof Map || value instanceof Set ? [...value] : value;
      ancestors.push({ original: value, shown });
      return shown;
    });
  }

  /** @param {unknown} value */
  function show(value) {
    if (typeof value === "function") return `[Function: ${value.name || "anonymous"}]`;
    if (typeof value === "bigint") return `${value}n`;
    if (typeof value !== "object" || value === null || value instanceof RegExp) return String(value);
    if (value instanceof Error) return host.describe(value);
    if (value instanceof Promise) return "[Promise: await it to get its value]";
    return inspect(value);
  }

  /**
   * The host asks for this when what was thrown is no real Error, though it may inherit from Error.
   * @param {unknown} value
   */
  function showThrown(value) {
    return value instanceof Error ? String(value) : show(value);
  }

  /** @param {unknown[]} values */
  function log(...values) {
    if (typeof values[0] === "string" && values.length > 1) {
      values[0] = values[0].replace(/%[sdifjoO%]/g, (mark) => {
        if (mark === "%%") return "%";
        if (values.length === 1) return mark;
        const [value] = values.splice(1, 1);
        if (mark === "%d" || mark === "%f") return String(Number(value));
        if (mark === "%i") return String(Math.trunc(Number(value)));
        return mark === "%j" ? stringify(value) : show(value);
      });
    }
    host.print(values.map(show).join(" ") + "\n");
  }

  // Requests

  /** @type {Map<number, {resolve: (value: unknown) => void, reject: (error: Error) => void, error: Error}>} */
  const open = new Map();

  /** @type {Set<number>} The open requests that some code waits for. */
  const awaited = new Set();

  /**
   * @param {string} name
   * @param {string} input
   * @returns {Promise<unknown>}
   */
  function ask(name, input) {
    const number = host.request(name, input);
    const error = new Error(); // made now, so that it has the line of the call
    const promise = new Promise((resolve, reject) => open.set(number, { resolve, reject, error }));
    // Both await and then() read a promise's constructor. Nothing else shows that code waits for it.
    return Object.defineProperty(promise, "constructor", {
      get() {
        if (open.has(number)) awaited.add(number);
        return Promise;
      },
    });
  }

  /**
   * @param {number} number
   * @param {string} value JSON, or empty
   * @param {string} message an error's, or empty
   */
  function answer(number, value, message) {
    const request = open.get(number);
    if (!request) return;
    open.delete(number);
    awaited.delete(number);
    if (message) {
      request.error.message = message;
      request.reject(request.error);
    } else {
      request.resolve(value ? parse(value) : undefined);
    }
  }

  /**
   * Returns a value's JSON if that is an object.
   * @param {unknown} value
   * @param {string} usage the error otherwise
   */
  function encodeObject(value, usage) {
    const encoded = stringify(value);
    if (encoded?.[0] !== "{" || value instanceof Promise) throw new TypeError(usage);
    return encoded;
  }

  // Scripts that call tools

  const tools = new Proxy(
    {},
    {
      get(_, name) {
        // The language itself looks these up, on any object that is awaited or printed.
        if (typeof name === "symbol" || name === "then" || name === "toJSON") return undefined;
        return (input = {}) => ask(name, encodeObject(input, `tools.${name}(input) takes one object, with the tool's parameters`));
      },
    },
  );

  // Workflows

  /**
   * @param {unknown} prompt
   * @param {unknown} [options]
   */
  function agent(prompt, options) {
    if (typeof prompt !== "string" || prompt.trim() === "") {
      throw new TypeError("agent(prompt, options) takes a prompt that is a string and not empty");
    }
    const encoded = encodeObject(options ?? {}, "agent(prompt, options) takes its options as an object");
    return ask("agent", `{"prompt":${stringify(prompt)},"options":${encoded}}`);
  }

  /**
   * @param {unknown} name
   * @param {unknown} [work]
   */
  function phase(name, work) {
    if (typeof name !== "string" || name.trim() === "") {
      throw new TypeError("phase(name) takes a name that is a string and not empty");
    }
    if (work !== undefined && typeof work !== "function") {
      throw new TypeError("phase(name, work) takes its work as a function, such as () => agent(prompt)");
    }
    host.request("phase", `{"name":${stringify(name)}}`);
    return work?.();
  }

  /**
   * @param {string} label
   * @param {() => unknown} work
   */
  async function nullIfFailed(label, work) {
    try {
      return await work();
    } catch (error) {
      host.print(`${label} failed: ${host.describe(error)}\n`);
      return null;
    }
  }

  /** @param {unknown} value */
  function isFunction(value) {
    return typeof value === "function";
  }

  /** @param {(() => unknown)[]} functions */
  function parallel(functions) {
    if (!Array.isArray(functions) || !functions.every(isFunction)) {
      throw new TypeError("parallel(functions) takes an array of functions, such as items.map((item) => () => agent(item))");
    }
    return Promise.all(functions.map((work, index) => nullIfFailed(`parallel: function ${index}`, work)));
  }

  /**
   * @param {unknown[]} items
   * @param {((previous: unknown, item: unknown, index: number) => unknown)[]} stages
   */
  function pipeline(items, ...stages) {
    if (!Array.isArray(items) || stages.length === 0 || !stages.every(isFunction)) {
      throw new TypeError("pipeline(items, ...stages) takes an array, and then one or more functions of (previous, item, index)");
    }
    const results = items.map((item, index) =>
      nullIfFailed(`pipeline: item ${index}`, async () => {
        let previous = item;
        for (const stage of stages) previous = await stage(previous, item, index);
        return previous;
      }),
    );
    return Promise.all(results);
  }

  Object.assign(
    globalThis,
    { console: { log, error: log, warn: log, info: log, debug: log } },
    host.kind === "workflow" ? { agent, phase, parallel, pipeline, log } : { tools },
  );
  return { answer, showThrown, stringify, isWaiting: () => awaited.size > 0 };
});
