// The server's settings, of which some can be tuned while it runs.

import { fill, h, toast } from "../shared/dom.js";
import { agrees, badge, heading, muted, notice, panel, prose, table } from "./parts.js";
import { get, post, reason } from "./server.js";

/** @typedef {{flag: string, unit: string, meaning: string, group: string, changeable: boolean, value: string, startedWith: string}} Setting */

/** A lower value of these removes messages for good. */
const LOSSY = ["retention", "retain-messages"];

/**
 * @param {Setting} setting
 * @param {(settings: Setting[]) => unknown} show
 */
function field({ flag, unit, value }, show) {
  const input = h("input", {
    class: "mono",
    "aria-label": `--${flag}`,
    "data-key": flag,
    value,
    placeholder: `no limit (${unit})`,
  });
  const [submit, fault] = [h("button", { class: "small", disabled: true }, "Apply"), h("div")];
  const form = h("form", {}, h("div", { class: "buttons" }, input, submit), fault);
  input.oninput = () => (submit.disabled = input.value === value);
  form.onsubmit = async (event) => {
    event.preventDefault();
    const risk = h(
      "p",
      {},
      "Messages that are past it are removed for good, and can no longer be traced or known by their ids.",
    );
    if (LOSSY.includes(flag) && !(await agrees("Change how long messages are kept?", risk, "Change"))) return;
    try {
      show((await post("settings", { flag, value: input.value })).settings);
      toast("Changed, until the server stops.");
    } catch (error) {
      fill(fault, notice("bad", prose(reason(error))));
    }
  };
  return form;
}

/** @param {Setting} setting */
function lasting({ flag, changeable, value, startedWith }) {
  if (!changeable) return muted("Set at the start");
  if (value === startedWith) return muted("As it was started");
  const how = value
    ? ["To keep it, start with ", h("code", {}, `--${flag} ${value.replaceAll(" ", "")}`)]
    : "To keep it, start without the flag";
  return [badge("warn", "until the server stops"), h("p", { class: "muted" }, how)];
}

/** @param {import("./visit.js").Visit} visit */
export async function settingsPage(visit) {
  const element = h("div", { class: "stack settings" });
  /** @param {Setting[]} settings */
  const show = (settings) => {
    const panels = ["Tuning", "Limits", "Server"].map((group) => {
      const rows = settings
        .filter((setting) => setting.group === group)
        .map((setting) => [
          h("code", {}, `--${setting.flag}`),
          prose(setting.meaning.replace(/ \[default: .*\]$/, "")),
          setting.changeable ? field(setting, show) : setting.value ? h("code", {}, setting.value) : muted("none"),
          lasting(setting),
        ]);
      return panel(group, null, table(["Flag", "Meaning", "Value", "Lasts"], rows));
    });
    fill(element, panels);
  };
  show((await get("settings", {}, visit.signal)).settings);
  return [
    heading(
      "Settings",
      prose("A change takes effect at once, and lasts until the server stops. The flags of `iql serve` make one last."),
    ),
    element,
  ];
}
