// One edit, from typing to activating: its code, its problems, its graph and its trial.

import { Refusal, superseding } from "../shared/api.js";
import { button, counted, fill, h, toast } from "../shared/dom.js";
import { Editor } from "./editor.js";
import { Graph } from "./graph.js";
import { agrees, badge, muted, named, notice, panel, prose, settling, workButton } from "./parts.js";
import { post, reason, refreshStatus, status } from "./server.js";
import { TrialPanel } from "./trial.js";
import { address, go } from "./visit.js";

/** @typedef {import("./types.js").Checked} Checked */
/** @typedef {import("./types.js").Kind} Kind */
/** @typedef {{text: string, revision: string | null, file: string, line: number}} Original */

/** @type {Record<Kind, string>} */
const LISTS = {
  system: "systems",
  schema: "systems",
  dependency: "dependencies",
  view: "dependencies",
  template: "transformations",
  transformation: "transformations",
  value: "transformations",
  file: "files",
};

/** @param {string[]} effects */
function warnings(effects = []) {
  return effects.map((effect) => notice("warn", prose(effect)));
}

export class Workbench {
  graph = new Graph("The route", "Its graph appears here.");
  trial;
  /** Is told when the user types. */
  onType = () => {};
  #subject;
  #original;
  #reload;
  #visit;
  #editor;
  #verdict = h("span", { role: "status" });
  #problems = h("div", { class: "problems" });
  #conflict = h("div");
  #save;
  #discard;
  #checking = superseding();
  #checkSoon = settling(() => this.check(), 250);

  /**
   * @param {import("./visit.js").Visit} visit
   * @param {{kind: Kind, name?: string, system?: string}} subject Without a name, it is a new one.
   * @param {Original} original
   * @param {() => Promise<Original>} reload Gives the original as it is now.
   */
  constructor(visit, subject, original, reload) {
    this.#visit = visit;
    this.#subject = subject;
    this.#original = original;
    this.#reload = reload;
    this.isReadOnly = original.revision === null || status.edits === "none";
    this.trial = new TrialPanel(() => this.#edit(), this.graph, subject.kind === "dependency");
    this.#editor = new Editor({
      kind: original.revision === null && subject.kind === "file" ? null : subject.kind,
      line: original.line,
      isReadOnly: this.isReadOnly,
      change: () => {
        this.onType();
        this.#changed();
      },
      complete: (offset, signal) => post("complete", { edit: this.#edit(), offset }, signal),
    });
    this.#editor.text = original.text;
    const isFlow = subject.kind === "dependency" || subject.kind === "view";
    this.#save = workButton(isFlow ? "Activate" : "Save", () => this.#apply(), { class: "primary", disabled: true });
    this.#discard = button("Discard", () => this.setText(this.#original.text), { hidden: true });
    const remove =
      subject.name && subject.kind !== "file" && workButton("Delete", () => this.#remove(), { class: "danger" });
    this.actions = this.isReadOnly ? [] : [this.#discard, remove, this.#save];
    this.code = panel("Code", this.#verdict, this.#conflict, this.#editor.element, this.#problems);
    this.code.onkeydown = (event) => {
      if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) this.trial.run();
    };
    visit.isDirty = () => this.#isChanged();
    visit.onChange(() => this.#catchUp());
  }

  /** @param {string} text */
  setText(text) {
    if (text === this.#editor.text && text) return;
    this.#editor.text = text;
    this.#changed();
  }

  /**
   * Says why there is no code yet.
   * @param {string} why
   */
  withhold(why) {
    this.setText("");
    fill(this.#problems, notice("", prose(why.replace(/^./, (first) => first.toUpperCase())), "."));
  }

  #isChanged() {
    return this.#editor.text !== this.#original.text;
  }

  /** @returns {import("./types.js").Edit} */
  #edit(text = this.#editor.text) {
    return { ...this.#subject, revision: this.#original.revision ?? "", text };
  }

  #changed() {
    this.#checking();
    this.trial.outdate();
    [this.#save.disabled, this.#discard.hidden] = [true, !this.#isChanged() || !this.#subject.name];
    if (this.#editor.text.trim()) fill(this.#verdict, badge("", "checking…"));
    else {
      [this.#verdict, this.#problems].forEach((element) => fill(element));
      this.#editor.mark([]);
      this.graph.outdate();
    }
    this.#checkSoon();
  }

  async check() {
    if (this.#visit.signal.aborted || !this.#editor.text.trim()) return;
    try {
      this.#show(await post("check", this.#edit(), this.#checking()));
    } catch (error) {
      await this.#fail(error);
    }
  }

  /** @param {Checked} checked */
  #show({ problems, effects, diagram, samples }) {
    const isGood = problems.length === 0;
    this.#save.disabled = !isGood || !this.#isChanged() || this.#conflict.hasChildNodes();
    this.#editor.mark(problems.flatMap(({ range }) => (range ? [range] : [])));
    fill(this.#verdict, isGood ? badge("good", "no problems") : badge("bad", counted(problems.length, "problem")));
    fill(
      this.#problems,
      problems.map((problem) => this.#problem(problem)),
      warnings(effects),
    );
    if (!isGood) return this.graph.outdate();
    this.graph.show(diagram);
    this.trial.offer(samples ?? []);
  }

  /** @param {import("./types.js").Problem} problem */
  #problem({ title, label, hint, file, line, range, excerpt }) {
    const own = range && this.#original.line + this.#editor.text.slice(0, range[0]).split("\n").length - 1;
    const place = range
      ? button(`line ${own}`, () => this.#editor.select(range), { class: "small" })
      : named("file", file, `${file}:${line}`);
    const words = h("p", {}, h("strong", {}, prose(title)), label && label !== "here" && [": ", ...prose(label)]);
    const more = [excerpt !== null && h("pre", {}, excerpt), hint && h("p", {}, muted(prose(hint)))];
    return h("div", { class: "problem" }, place, h("div", {}, words, more));
  }

  /** @param {unknown} error */
  async #fail(error) {
    if (!reason(error)) return;
    fill(this.#verdict, badge("bad", "not saved"));
    fill(this.#problems, notice("bad", prose(reason(error))));
    if (error instanceof Refusal && error.status === 409) await this.#catchUp().catch(reason);
  }

  /** Goes on from the file as it is now. It asks first if that would overwrite another's edit of the same text. */
  async #catchUp() {
    const latest = await this.#reload().catch((error) => {
      if (!(error instanceof Refusal && error.status === 404)) throw error;
      fill(this.#conflict, notice("bad", "This has been removed from the script meanwhile."));
    });
    if (!latest || this.#visit.signal.aborted) return;
    const adopt = () => {
      const isNew = latest.revision !== this.#original.revision;
      this.#original = latest;
      fill(this.#conflict);
      return isNew && this.#isChanged() && this.check();
    };
    if (latest.text === this.#original.text) return void (await adopt());
    const takeTheirs = () => this.#leave(location.hash);
    if (!this.#isChanged()) return takeTheirs();
    this.#save.disabled = true;
    const choices = h("div", { class: "line" }, button("Take theirs", takeTheirs), button("Keep mine", adopt));
    const theirs = h("pre", { tabindex: 0 }, latest.text);
    fill(
      this.#conflict,
      notice("warn", h("p", {}, `This has been changed in ${latest.file} meanwhile. It is now:`), theirs, choices),
    );
  }

  /** @param {string} target */
  #leave(target) {
    this.#visit.isDirty = () => false;
    go(target);
  }

  /**
   * Says whether the script has been changed.
   * @param {import("./types.js").Edit} edit
   * @param {string} done
   */
  async #write(edit, done) {
    /** @type {{version: number, defines: import("./types.js").Key | null}} */
    const { version, defines } = await post("apply", edit);
    const isHere = !this.#visit.signal.aborted;
    this.#visit.end();
    await refreshStatus().catch(reason);
    toast(`${done}. Version ${version} of the script runs.`);
    const target = defines ? address([defines.kind, defines.name]) : address([LISTS[edit.kind]]);
    if (isHere) this.#leave(edit.kind === "file" ? location.hash : target);
  }

  async #apply() {
    const edit = this.#edit();
    try {
      /** @type {Checked} */
      const checked = await post("check", edit, this.#checking());
      this.#show(checked);
      if (checked.problems.length > 0) return;
      if (
        checked.effects?.length &&
        !(await agrees("Change what is under way?", warnings(checked.effects), "Go ahead"))
      )
        return;
      await this.#write(edit, this.#save.textContent === "Save" ? "Saved" : "Activated");
    } catch (error) {
      await this.#fail(error);
    }
  }

  async #remove() {
    const [{ kind, name }, edit] = [this.#subject, this.#edit("")];
    /** @type {Checked} */
    const { problems, effects } = await post("check", edit);
    if (problems.length > 0) {
      const why = notice("bad", "It cannot be deleted, since the script would then have these problems.");
      fill(
        this.#problems,
        why,
        problems.map((problem) => this.#problem({ ...problem, range: null })),
      ).scrollIntoView({ block: "nearest" });
      return;
    }
    const about = h(
      "p",
      {},
      `It is taken out of ${this.#original.file}.`,
      kind === "system" && " Its tokens are revoked.",
    );
    if (!(await agrees(`Delete the ${kind} ${name}?`, [about, warnings(effects)], "Delete"))) return;
    await this.#write(edit, "Deleted");
    if (kind === "system") await post("revoke", { system: name });
  }
}
