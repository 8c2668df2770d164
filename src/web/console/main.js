// The console's frame: signing in, the navigation, and which page an address leads to.

import { Refusal } from "../shared/api.js";
import { button, fill, h } from "../shared/dom.js";
import { definitionPage } from "./definition.js";
import { dependenciesPage, filesPage, overviewPage, systemsPage, transformationsPage } from "./lists.js";
import { messagePage, messagesPage, versionPage } from "./messages.js";
import { monitorPage } from "./monitor.js";
import { newPage } from "./new.js";
import { parkedPage } from "./parked.js";
import { agrees, badge, figure, heading, named, notice, prose, showing } from "./parts.js";
import { hasToken, news, reason, refreshStatus, signIn, signOut, status } from "./server.js";
import { settingsPage } from "./settings.js";
import { Visit, address, poll } from "./visit.js";

/** @typedef {(visit: Visit) => Promise<import("../shared/dom.js").Child>} Page */
/** @typedef {{label: string, group?: string, pages: Record<string, Page>}} Section */

/**
 * Each section's pages, by the first part of their addresses. It opens at the first.
 * @type {Section[]}
 */
const SECTIONS = [
  { label: "Overview", pages: { "": overviewPage } },
  {
    label: "Dependencies",
    group: "Design",
    pages: { dependencies: dependenciesPage, dependency: definitionPage, view: definitionPage },
  },
  { label: "Systems", pages: { systems: systemsPage, system: definitionPage, schema: definitionPage } },
  {
    label: "Transformations",
    pages: {
      transformations: transformationsPage,
      transformation: definitionPage,
      template: definitionPage,
      value: definitionPage,
    },
  },
  { label: "Script", pages: { files: filesPage, file: definitionPage, version: versionPage } },
  { label: "Monitor", group: "Operate", pages: { monitor: monitorPage } },
  { label: "Parked", pages: { parked: parkedPage } },
  { label: "Messages", pages: { messages: messagesPage, message: messagePage } },
  { label: "Settings", pages: { settings: settingsPage } },
];

const [main, banner, state] = [
  h("main", { class: "stack" }),
  h("div", { class: "banner" }),
  h("div", { class: "line" }),
];
const parked = h("span", { class: "badge bad push", hidden: true });
const links = SECTIONS.map(({ label, pages }) =>
  h("a", { href: address([Object.keys(pages)[0]]) }, label, label === "Parked" && parked),
);
const brand = () => h("span", { class: "brand" }, h("img", { src: "assets/shared/icon.svg", alt: "" }), "iql console");
let visit = new Visit();
let signedIn = new AbortController();

const showState = showing(
  state,
  (/** @type {[string, number, boolean, string]} */ [script, version, answers, edits]) => [
    named("file", script),
    answers ? badge("good", `version ${version} runs`) : badge("bad", "the server does not answer"),
    edits === "none" && badge("", "read-only"),
  ],
);
const showRefusal = showing(banner, (/** @type {string | null} */ refusal) => {
  const why = h(
    "details",
    {},
    h("summary", {}, "The script on disk is faulty, so the last good version runs on."),
    h("pre", {}, refusal),
  );
  return refusal !== null && notice("bad", why, h("a", { href: address(["file", status.script]) }, "Mend it"));
});

function showStatus(answers = true) {
  showState([status.script, status.version, answers, status.edits]);
  showRefusal(status.refusal);
  [parked.hidden, parked.textContent] = [status.parked === 0, figure(status.parked)];
}

async function showPage() {
  if (!hasToken() || !status) return;
  if (visit.isDirty()) {
    const target = location.hash;
    history.replaceState(null, "", visit.hash);
    if (!(await agrees("Leave this page?", h("p", {}, "Your edit has not been saved."), "Leave"))) return;
    history.pushState(null, "", target);
  }
  const previous = visit;
  previous.end();
  const own = (visit = new Visit());
  const name = own.parts[own.parts[0] === "new" ? 1 : 0];
  const place = SECTIONS.findIndex(({ pages }) => Object.hasOwn(pages, name));
  const page = own.parts[0] === "new" ? newPage : SECTIONS[place]?.pages[name];
  main.ariaBusy = "true";
  const failed = (/** @type {string} */ why) => [heading("Nothing to show", ""), notice("bad", prose(why))];
  const content = page
    ? await page(own).catch((error) => failed(reason(error)))
    : failed("The console has no such page.");
  if (own.signal.aborted) return;
  links.forEach((link, index) => (link.ariaCurrent = index === place ? "page" : null));
  fill(main, content).ariaBusy = null;
  const title = main.querySelector("h1");
  document.title = `${title?.textContent} · iql console`;
  if (previous.parts.join() !== own.parts.join()) scrollTo(0, 0);
  if (previous.parts.join() !== own.parts.join() || !main.contains(document.activeElement))
    title?.focus({ preventScroll: true });
}

/** @param {string} [failure] */
function showSignIn(failure) {
  const field = h("input", {
    type: "password",
    name: "token",
    required: true,
    autocomplete: "off",
    spellcheck: "false",
  });
  const fault = h("div", {}, failure && notice("bad", failure));
  const form = h(
    "form",
    { class: "panel stack sign-in" },
    h("h1", {}, brand()),
    h("label", { class: "field" }, "The administrator's token", field),
    fault,
    h("button", { class: "primary" }, "Sign in"),
    h("p", { class: "muted" }, prose("`iql token --admin --store DIR` makes one.")),
  );
  form.onsubmit = (event) => {
    event.preventDefault();
    signIn(field.value.replace(/[^!-~]/g, "")).catch((error) => {
      const isWrong = error instanceof Refusal && [401, 403].includes(error.status);
      fill(fault, notice("bad", isWrong ? "That is not an administrator's token of this server." : reason(error)));
    });
  };
  fill(document.body, form);
  document.title = "iql console";
  field.focus();
}

async function start() {
  signedIn.abort();
  visit.end();
  visit = new Visit();
  fill(main);
  if (!hasToken()) return showSignIn();
  const { signal } = (signedIn = new AbortController());
  const failure = await refreshStatus().catch(reason);
  if (signal.aborted) return;
  if (failure) return showSignIn(failure);
  const skip = button("Skip to the page", () => main.querySelector("h1")?.focus(), { class: "skip" });
  const entries = SECTIONS.map(({ group }, index) => [group && h("span", { class: "group" }, group), links[index]]);
  fill(
    document.body,
    h("header", { class: "bar" }, skip, brand(), state, button("Sign out", signOut, { class: "quiet push" })),
    h(
      "div",
      { class: "frame-of-page" },
      h("nav", { "aria-label": "Pages" }, entries),
      h("div", { class: "page" }, banner, main),
    ),
  );
  poll(() => refreshStatus().catch((error) => reason(error) && showStatus(false)), signal);
  await showPage();
}

news.addEventListener("token", start);
news.addEventListener("status", () => showStatus());
addEventListener("hashchange", showPage);
addEventListener("beforeunload", (event) => visit.isDirty() && event.preventDefault());
start();
