// A trace as one HTML file, which has no script and needs no other file.

import { draw } from "../shared/diagram.js";
import { h, s } from "../shared/dom.js";
import { light, viewsOn } from "./map.js";
import { ask } from "./server.js";

/**
 * @param {import("../shared/dom.js").Leaf[]} parts Those of the trace's panel.
 * @param {import("./trace.js").Trail} trail
 * @param {import("./place.js").Place} place
 * @param {import("./side.js").Atlas} atlas
 */
export async function save(parts, trail, place, { views, script }) {
  // The reader is to see the route, and not what else the script has.
  const route = viewsOn(trail);
  const drawing = draw(await ask("diagram", { views: route, columns: false }));
  light(drawing, views, trail, place);
  const { width, height } = drawing.diagram;
  const picture = s(
    "svg",
    { viewBox: `0 0 ${width} ${height}`, width, role: "img", "aria-label": "The route" },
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
    h("main", { class: "panel" }, heading, route.length > 0 && picture, h("div", { class: "body stack" }, parts)),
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
