// A trace as one HTML file, which has no script and needs no other file.

import { draw } from "../shared/diagram.js";
import { h, s } from "../shared/dom.js";
import { light } from "./map.js";

/**
 * @param {import("../shared/dom.js").Leaf[]} parts Those of the trace's panel.
 * @param {import("./trace.js").Trail} trail
 * @param {import("./place.js").Place} place
 * @param {import("./side.js").Atlas} atlas
 */
export function save(parts, trail, place, { views, diagram, script }) {
  const drawing = draw(diagram);
  const route = light(drawing, views, trail, place);
  // The reader is to see the route, and not what else the script has.
  drawing.root.querySelectorAll(".card:not(.lit), .arrow:not(.lit)").forEach((element) => element.remove());
  const cards = route.map((card) => diagram.cards[card]);
  const [left, top] = [Math.min(...cards.map(({ x }) => x)) - 24, Math.min(...cards.map(({ y }) => y)) - 32];
  const width = Math.max(...cards.map((card) => card.x + card.width)) + 24 - left;
  const height = Math.max(...cards.map((card) => card.y + card.height)) + 24 - top;
  const picture = s(
    "svg",
    { viewBox: `${left} ${top} ${width} ${height}`, width, role: "img", "aria-label": "The route" },
    drawing.root,
  );

  const title = `${place.forward ? "Forward" : "Backward"} from ${place.view}, by ${place.mode}`;
  const when = new Date().toLocaleString("en-GB", { dateStyle: "long", timeStyle: "short" });
  const heading = h(
    "header",
    {},
    h("h1", {}, title),
    h("span", { class: "muted push" }, `${script.split(/[/\\]/).pop()} · ${when}`),
  );
  const body = h(
    "body",
    { class: "report" },
    h("main", { class: "panel" }, heading, cards.length > 0 && picture, h("div", { class: "body stack" }, parts)),
  );
  body
    .querySelectorAll(".toggle")
    .forEach((toggle) => toggle.replaceWith(h("span", { class: "toggle" }, [...toggle.childNodes])));
  // The lines round a row are no part of the trace, and may not be for its reader.
  body.querySelectorAll(".control, button, .excerpt .scroll > :not(.marked)").forEach((element) => element.remove());
  body
    .querySelectorAll("[data-key]")
    .forEach((cell) => ["data-key", "tabindex"].forEach((name) => cell.removeAttribute(name)));

  const styles = [...document.styleSheets].flatMap((sheet) => [...sheet.cssRules]).map((rule) => rule.cssText);
  const head = h(
    "head",
    {},
    h("meta", { charset: "utf-8" }),
    h("meta", { name: "viewport", content: "width=device-width, initial-scale=1" }),
    h("meta", { "http-equiv": "Content-Security-Policy", content: "default-src 'none'; style-src 'unsafe-inline'" }),
    h("title", {}, title),
    h("style", {}, styles.join("\n")),
  );
  const file = new Blob(["<!doctype html>\n", h("html", { lang: "en" }, head, body).outerHTML], { type: "text/html" });
  const link = h("a", {
    href: URL.createObjectURL(file),
    download: `trace-${place.view.replaceAll(/[^\p{L}\p{N}]+/gu, "-")}.html`,
  });
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
}
