// The control for the list of remote engines, each with a test.

import { call } from "./api.js";
import { button, fill, h } from "./dom.js";
import { count, sentence } from "./format.js";
import { attempt, notice, show } from "./messages.js";
import { textBox } from "./settings-controls.js";

const PARTS = {
  url: ["Address", "tcp://HOST:10200 for a Wyoming server, or http://HOST:PORT/v1 for OpenAI's API."],
  name: ["Name", "Optional: a-z, 0-9, _ and -."],
  api_key: ["API key", "For OpenAI's API. A saved one is never shown."],
  model: ["Model", "For OpenAI's API."],
  voices: ["Voices", "With commas, in place of those that it lists."],
  languages: ["Languages", "With commas, for voices that do not tell theirs."],
};
const BASIC = ["url", "name"];
const MAX_NAMED_VOICES = 5;

let made = 0; // for ids

/** As the other controls, with `complain(path, text)` for a problem inside it. */
export function remotesControl(schema, { id }) {
  let remotes = [];
  const list = h("div");
  const add = button("Add a remote engine", () => edited([...remotes, entry({})]).at(-1).focus(), { id, icon: "plus" });
  const element = h("fieldset", { class: "bare", "aria-labelledby": `${id}-name` }, list, add);

  const entry = (value) => {
    const remote = new Remote(schema.items.properties, value, () => {
      edited(remotes.filter((other) => other !== remote));
      add.focus();
    });
    return remote;
  };
  const set = (next) => {
    remotes = next;
    remotes.forEach((remote, place) => remote.setPlace(place));
    fill(list, remotes.map((remote) => remote.element));
    add.hidden = remotes.length >= schema.maxItems;
  };
  const edited = (next) => {
    set(next);
    element.dispatchEvent(new Event("input", { bubbles: true }));
    return next;
  };
  return {
    element,
    read: () => remotes.map((remote) => remote.read()),
    write: (values) => set((values ?? []).map(entry)),
    lock(locked) {
      for (const remote of remotes) remote.lock(locked);
      add.disabled = locked;
    },
    complain: ([place, part], text) => remotes[place]?.complain(part, text),
  };
}

class Remote {
  #parts = new Map();
  #legend = h("legend");
  #slot = h("div", { class: "slot", role: "status" });
  #remove;

  constructor(properties, value, remove) {
    const names = [...BASIC, ...Object.keys(properties).filter((name) => !BASIC.includes(name))];
    const fields = names.map((name) => this.#field(name, properties[name], value[name]));
    const test = button("Test", () => attempt(test, this.#slot, () => this.#test()));
    this.#remove = button("Remove", remove, { class: "danger" });
    const more = h("div", { class: "fields" }, fields.slice(BASIC.length));
    this.element = h(
      "fieldset",
      { class: "remote", oninput: () => this.#clear() },
      this.#legend,
      h("div", { class: "fields" }, fields.slice(0, BASIC.length)),
      h("details", null, h("summary", null, "Key, model and voices"), more),
      this.#slot,
      h("div", { class: "actions" }, test, this.#remove),
    );
  }

  read() {
    const values = [...this.#parts].map(([name, { box }]) => [name, box.read()]);
    return Object.fromEntries(values.filter(([, value]) => value !== null));
  }

  setPlace(place) {
    fill(this.#legend, `Remote ${place + 1}`);
  }

  focus() {
    this.#parts.get("url").box.element.focus();
  }

  lock(locked) {
    for (const { box } of this.#parts.values()) box.lock(locked);
    this.#remove.disabled = locked;
  }

  /** Gives the input at fault, if it is one of these. */
  complain(name, text) {
    const part = this.#parts.get(name);
    if (!part) return null;
    fill(part.problem, sentence(`${part.label} ${text}`));
    part.box.element.ariaInvalid = "true";
    if (!BASIC.includes(name)) this.element.querySelector("details").open = true;
    return part.box.element;
  }

  #field(name, schema, value) {
    const [label, help] = PARTS[name] ?? [name, sentence(schema.description ?? "")];
    const id = `remote-${++made}`;
    const secret = name === "api_key" && { type: "password", autocomplete: "new-password" };
    const box = textBox(schema, { id, "aria-describedby": `${id}-problem ${id}-help`, ...secret });
    const problem = h("p", { id: `${id}-problem`, class: "problem" });
    box.write(value);
    this.#parts.set(name, { box, label, problem });
    const parts = [h("label", { for: id }, label), box.element, problem, h("p", { id: `${id}-help`, class: "help" }, help)];
    return h("div", { class: name === "url" ? "field wide" : "field" }, parts);
  }

  #clear() {
    fill(this.#slot);
    for (const { box, problem } of this.#parts.values()) {
      fill(problem);
      box.element.ariaInvalid = null;
    }
  }

  async #test() {
    this.#clear();
    try {
      show(this.#slot, outcome(await call("POST", "api/remotes/test", { body: this.read() })));
    } catch (error) {
      const faults = Object.entries(error.problems ?? {}).map(([name, text]) => this.complain(name, text));
      if (!faults[0]) throw error;
      faults[0].focus();
    }
  }
}

function outcome({ ok, error, voices }) {
  if (!ok) return notice("error", "It cannot be used", `${sentence(error)} Check the address, and that it is running.`);
  const names = voices.slice(0, MAX_NAMED_VOICES).join(", ") + (voices.length > MAX_NAMED_VOICES ? "…" : "");
  return notice("success", `It answers, with ${count(voices.length, "voice")}`, names);
}
