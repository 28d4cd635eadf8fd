// One setting: its control, what the server has, and what the user has made of it.

import { IN_INGRESS, settings } from "./api.js";
import { button, chip, fill, h, redraw } from "./dom.js";
import { sentence } from "./format.js";
import { notice } from "./messages.js";
import { branchesOf, controlFor } from "./settings-controls.js";
import { listControl } from "./settings-list.js";
import { PRESETS } from "./settings-presets.js";
import { REMOTES } from "./settings-remotes.js";
import { withoutSecrets } from "./settings-secrets.js";
import { wording } from "./settings-wording.js";

const LISTS = { remotes: REMOTES, presets: PRESETS };

const same = (a, b) => JSON.stringify(a) === JSON.stringify(b);

export class Field {
  #schema;
  #id;
  #control;
  #saved; // the server's latest description
  #base; // its value when the user began to edit
  #clean; // what the control read then
  #unset = false; // the user has asked for the default
  #lacksSecret = false; // it came from a draft, which could not keep one
  #chips = h("span", { class: "chips" });
  #origin = h("span");
  #problem;
  #clash = h("div", { class: "slot" });

  constructor(name, schema) {
    const { label, help, unit } = wording(name, schema);
    const id = `setting-${name}`;
    [this.name, this.label, this.#schema, this.#id] = [name, label, schema, id];
    const attributes = { id, "aria-describedby": `${id}-problem ${id}-help` };
    const isList = name in LISTS;
    this.#control = isList ? listControl(LISTS[name], schema, attributes) : controlFor(name, schema, attributes, label);
    this.#problem = h("p", { id: `${id}-problem`, class: "problem" });
    const title = h(isList ? "span" : "label", { id: `${id}-name`, class: "name", for: !isList && id }, label, unit && ` (${unit})`);
    const small = h("p", { class: "small" }, h("code", null, name), ` ${limitsOf(schema)} `, this.#origin);
    const about = h("div", { id: `${id}-help`, class: "help" }, h("p", null, help), small);
    this.element = h(
      "div",
      { class: `setting ${isList ? "list" : schema.type === "boolean" ? "toggle" : ""}`, oninput: () => this.#touched() },
      h("div", null, h("div", { class: "chips" }, title, this.#chips), about),
      h("div", { class: "control" }, this.#control.element),
      this.#problem,
      this.#clash,
    );
  }

  /** What would be saved. */
  get value() {
    return this.#unset ? null : this.#control.read();
  }

  get edited() {
    return this.#saved !== undefined && (this.#unset || !same(this.#control.read(), this.#clean));
  }

  /** Saving would undo a change that was made somewhere else. */
  get clashes() {
    return this.edited && !same(this.#saved.value, this.#base) && !same(this.#saved.value, this.value);
  }

  get comparison() {
    return `${this.label} is now ${shown(this.#saved.value)}; yours is ${shown(this.value)}.`;
  }

  get draft() {
    const typed = this.#control.read();
    const value = withoutSecrets(this.name, typed);
    const lacksSecret = this.#lacksSecret || !same(value, typed);
    return { name: this.name, base: this.#base, value, unset: this.#unset, lacksSecret };
  }

  /** It goes on from the draft's `base`, so a change made meanwhile shows as a clash. */
  resume({ base, value, unset, lacksSecret }) {
    if (!this.#saved.writable) return;
    if (unset || !same(value, this.#clean)) {
      this.#control.write((this.#base = base));
      this.#clean = this.#control.read();
      this.#control.write(value);
      this.#unset = unset;
    }
    if (lacksSecret) fill(this.#problem, "A key or password that you typed was not kept. Enter it again.");
    this.#lacksSecret = lacksSecret;
    if (this.edited || lacksSecret) this.#unfold();
    this.#mark();
  }

  /** An edit stays. */
  update(saved) {
    const keep = (this.edited && saved.writable) || (this.#saved && !this.edited && same(saved.value, this.#base));
    this.#saved = saved;
    if (!keep) this.discard();
    this.#control.lock(!saved.writable);
    redraw(this.#chips, saved, chipsOf);
    redraw(this.#origin, saved, () => this.#originNote());
    this.#mark();
  }

  discard() {
    [this.#base, this.#unset] = [this.#saved.value, false];
    this.#control.write(this.#base);
    this.#clean = this.#control.read();
    this.#clearProblem();
    this.#mark();
  }

  /** After `sent` was saved. What has been typed since is a further edit. */
  settle(sent) {
    if (same(sent, this.value)) return this.discard();
    [this.#base, this.#clean] = [this.#saved.value, sent];
    this.#mark();
  }

  /** Shows the problem beside the input at fault, and gives that input. */
  complain(path, text) {
    this.#unfold();
    const inner = this.#control.complain?.(path, text);
    if (inner) return inner;
    const hint = /whole number.*got '\d+([.,\s]\d{3})+'/.test(text) ? " Write it with digits only." : "";
    fill(this.#problem, sentence(`${this.label} ${text}`) + hint);
    this.#input.ariaInvalid = "true";
    return this.#input;
  }

  forgetRefusal() {
    if (this.#input.ariaInvalid) this.#clearProblem();
    this.#control.forgetRefusal?.();
  }

  get #input() {
    return this.element.querySelector(`#${this.#id}`);
  }

  #unfold() {
    const group = this.element.closest("details");
    if (group) group.open = true;
  }

  #touched() {
    this.#unset = false;
    this.#clearProblem();
    // Edited back to what it was, it follows the server again.
    if (!this.edited && !same(this.#saved.value, this.#base)) this.discard();
    this.#mark();
  }

  #clearProblem() {
    this.#lacksSecret = false;
    fill(this.#problem);
    this.#input.ariaInvalid = null;
  }

  #mark() {
    this.element.classList.toggle("edited", this.edited);
    const theirs = () => button("Use that", () => this.#change(() => this.discard()));
    redraw(this.#clash, this.clashes && this.comparison, (text) => text && notice("warning", "Changed somewhere else", text, theirs()));
  }

  #originNote() {
    const { origin, writable } = this.#saved;
    if (origin === "flag") return "Set by a command-line flag or an add-on option; change it there.";
    if (origin === "environment") return "Set by an environment variable; change it there.";
    if (!writable) return ["For safety, it cannot be changed from this page. ", howToSet(this.name)];
    const reset = () => {
      this.#control.write(this.#schema.default ?? null);
      this.#unset = true;
    };
    const attributes = { class: "link", "aria-label": `Reset ${this.label}` };
    return origin === "file" && !(this.name in LISTS) && button("Reset", () => this.#change(reset), attributes);
  }

  #change(make) {
    make();
    this.#clearProblem();
    this.#mark();
    this.#input.focus();
    this.element.dispatchEvent(new Event("change", { bubbles: true }));
  }
}

function howToSet(name) {
  const code = (text) => h("code", null, text);
  if (IN_INGRESS) return name === "token" && "Home Assistant signs you in. To let other programs in, set a token in the add-on's Configuration tab.";
  if (name === "home_assistant") return ["To set it, add the line ", code("home_assistant: http://HOST:8123"), " to ", code(settings.value.file), "."];
  if (name === "data_dir") return ["Start the server with ", code("--data-dir"), " to change it."];
  const line = code(`${name}: "${name === "token" ? "SECRET" : "VALUE"}"`);
  const secret = name === "token" && [" ", code("openssl rand -hex 16"), " makes a secret. This page then asks for it."];
  return ["To set it, add the line ", line, " to ", code(settings.value.file), ".", secret];
}

function chipsOf({ writable, needs_restart, pending_restart }) {
  if (pending_restart) return chip("Waiting for a restart", "warning");
  return [!writable && chip("Fixed"), needs_restart && chip("Needs a restart", "info")];
}

function limitsOf(schema) {
  const { minimum, maximum } = branchesOf(schema).find((branch) => "minimum" in branch) ?? {};
  const range = minimum === undefined ? "" : `From ${minimum} to ${maximum}. `;
  const hasDefault = schema.default != null && !Array.isArray(schema.default);
  return range + (hasDefault ? `Default: ${shown(schema.default)}.` : "");
}

function shown(value) {
  if (Array.isArray(value)) return value.map(shown).join(", ") || "empty";
  if (value?.url) {
    const { url, api_key, ...rest } = value; // a remote
    const details = [...Object.values(rest), ...(api_key ? ["with a key"] : [])].join("; ");
    return details ? `${url} (${details})` : url;
  }
  if (value && typeof value === "object") {
    const { name = "one without a name", api_key, ...rest } = value;
    return Object.keys(rest).length ? `${name} (${Object.values(rest).join("; ")})` : name;
  }
  if (typeof value === "boolean") return value ? "on" : "off";
  return String(value ?? "the default");
}
