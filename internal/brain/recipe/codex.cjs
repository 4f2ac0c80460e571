#!/usr/bin/env node
// Runs Codex for its adapter, and makes the changes that no setting can.
"use strict";

const { execFileSync, spawn } = require("node:child_process");
const { writeFileSync } = require("node:fs");
const { createRequire } = require("node:module");
const { dirname, join } = require("node:path");
const { createInterface } = require("node:readline");

const codex = createRequire(process.env.CODEX_ADAPTER ?? "").resolve("@openai/codex/bin/codex.js");

// Codex chooses its tools by the model's name. For an unknown name it has no patch tool, and for
// OpenAI's newest it uses features that only OpenAI serves. So every model gets the entry of the
// last one that took plain tools.
/** @type {{models: {slug: string}[]}} */
const bundled = JSON.parse(execFileSync(process.execPath, [codex, "debug", "models", "--bundled"], { encoding: "utf8", maxBuffer: 64 << 20 }));
const tokens = Number(process.env.WAKEFUL_CONTEXT_WINDOW);
const entry = {
  ...bundled.models.find((model) => model.slug === "gpt-5.5"),
  slug: process.env.CODEX_MODEL,
  visibility: "list",
  upgrade: null,
  supports_search_tool: false,
  ...(tokens > 0 && { context_window: tokens, max_context_window: tokens }),
};
writeFileSync(join(dirname(process.argv[1]), "models.json"), JSON.stringify({ models: [entry] }));

/**
 * Changes a line from the adapter. Text from a user or a model cannot match, since its quotes are escaped.
 * @param {string} line
 */
function adjust(line) {
  // Codex's own sandbox cannot start inside another, and the adapter's one mode without it never
  // asks. This policy asks before commands and patches.
  const asking = line.replace('"approvalPolicy":"never"', '"approvalPolicy":"untrusted"');
  // The adapter's way to deny a call would also end the turn.
  return asking.replace('"result":{"decision":"cancel"}', '"result":{"decision":"decline"}');
}

const child = spawn(process.execPath, [codex, ...process.argv.slice(2)], { stdio: ["pipe", "pipe", "inherit"] });
child.on("close", (status) => process.exit(status ?? 1));

// The pieces of a command's output can lack its start. Without them, the adapter reports the whole at the end.
createInterface({ input: child.stdout }).on("line", (line) => {
  if (!line.includes('"method":"item/commandExecution/outputDelta"')) {
    process.stdout.write(line + "\n");
  }
});

createInterface({ input: process.stdin })
  .on("line", (line) => {
    // The adapter asks for a title in a throwaway thread, which would cost a request and could call the session's tools.
    if (line.includes('"method":"thread/start"') && line.includes('"ephemeral":true')) {
      const error = { code: -32600, message: "Wakeful keeps its own titles." };
      process.stdout.write(JSON.stringify({ id: JSON.parse(line).id, error }) + "\n");
      return;
    }
    child.stdin.write(adjust(line) + "\n");
    // An interrupt would leave the turn's command running. The adapter ignores the answer to this.
    if (line.includes('"method":"turn/interrupt"')) {
      const { id, params } = JSON.parse(line);
      const clean = { id: `clean ${id}`, method: "thread/backgroundTerminals/clean", params: { threadId: params.threadId } };
      child.stdin.write(JSON.stringify(clean) + "\n");
    }
  })
  .on("close", () => child.stdin.end());
