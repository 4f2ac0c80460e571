import { agent, agents } from "./agents.js";
import { signedIn, signIn, signOut } from "./api.js";
import { deployment, deployments } from "./deployments.js";
import { fill, h, link } from "./dom.js";
import { environments, sandboxes } from "./environments.js";
import { files, skill, skills } from "./files.js";
import { memory, memoryStore, memoryStores } from "./memory.js";
import { keys, vault, vaults } from "./secrets.js";
import { session } from "./session.js";
import { sessions } from "./sessions.js";
import { start } from "./start.js";
import { webhook, webhooks } from "./webhooks.js";
import { button, form, heading, problem, refresh } from "./widgets.js";

/** @type {Record<string, Page[]>} Each section's pages, by the number of ids in the path. */
const SECTIONS = {
  sessions: [sessions, session, session],
  deployments: [deployments, deployment],
  agents: [agents, agent],
  environments: [environments],
  vaults: [vaults, vault],
  files: [files],
  skills: [skills, skill],
  memory: [memoryStores, memoryStore, memory],
  sandboxes: [sandboxes],
  webhooks: [webhooks, webhook],
  keys: [keys],
};

const FOR_ADMINS = ["webhooks", "keys"];

const brand = () => h("a", { class: "brand", href: "#/sessions" }, h("img", { src: "icon.svg", alt: "" }), "Wakeful");

/** @param {unknown} failure of a link */
function welcome(failure) {
  const hint = "wakeful serve prints where the first key is. You get your key's role and workspace.";
  const byKey = form([{ name: "key", label: "API key", kind: "password", hint }], "Sign in", ({ key }) => signIn({ key }).then(refresh));
  return h("main", "welcome", brand(), h("h1", "", "Sign in"), Boolean(failure) && problem(failure), byKey);
}

/**
 * @param {Wire} key
 * @param {string} present
 */
function navigation(key, present) {
  const names = Object.keys(SECTIONS).filter((name) => !FOR_ADMINS.includes(name) || key.role === "admin");
  const links = names.map((name) => h("a", { href: `#/${name}`, "aria-current": name === present && "page" }, name));
  const who = h("div", "who", h("small", "", `${key.workspace} · ${key.role}`), button("Sign out", signOut, "quiet"));
  return h("nav", { "aria-label": "Sections" }, brand(), h("div", "links", links), who);
}

let leaving = new AbortController();

async function show() {
  leaving.abort();
  const { signal } = (leaving = new AbortController());
  const code = /^#code=(\w+)$/.exec(location.hash)?.[1];
  if (code) history.replaceState(null, "", "#/sessions");
  const failure = code && (await signIn({ code }).catch((error) => error));
  const key = signedIn()?.key;
  if (!key) return void fill(document.body, welcome(failure));

  // Ids go into the paths of requests, and anyone can write a link to this page.
  const [name = "sessions", ...ids] = location.hash.split("/").slice(1).filter(Boolean);
  const page = name === "new" ? start : Object.hasOwn(SECTIONS, name) && ids.every((id) => /^\w+$/.test(id)) && SECTIONS[name][ids.length];
  const main = h("main", { tabindex: -1, "aria-busy": "true" });
  for (const old of document.querySelectorAll("body > :not(dialog[open].lasting)")) old.remove();
  document.body.prepend(navigation(key, name), main);
  try {
    if (!page) throw new Error("There is no such page.");
    fill(main, await page(ids, signal));
  } catch (error) {
    fill(main, heading("This page cannot be shown", button("Try again", refresh)), problem(error), link("sessions", "Back to the sessions"));
  }
  if (signal.aborted) return;
  main.ariaBusy = null;
  document.title = `${main.querySelector("h1")?.textContent} · Wakeful`;
  if (!document.querySelector("dialog")) main.focus({ preventScroll: true });
}

addEventListener("hashchange", show);
show();
