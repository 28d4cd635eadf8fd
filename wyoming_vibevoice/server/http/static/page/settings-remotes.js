// The control for the list of remote engines, each with a test.

import { call } from "./api.js";
import { button, fill, h } from "./dom.js";
import { count, sentence } from "./format.js";
import { attempt, notice, show } from "./messages.js";
import { secretBox, textBox } from "./settings-controls.js";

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

  const kept = () => remotes.filter((remote) => !remote.removed);
  // A removed one keeps its place until the save, or the next would move under the pointer.
  const entry = (value) =>
    new Remote(schema.items.properties, value, () => {
      const { length } = remotes;
      edited(remotes.slice(0, remotes.findLastIndex((remote) => !(remote.removed && remote.isNew)) + 1));
      if (remotes.length < length) add.focus();
    });
  const set = (next) => {
    remotes = next;
    remotes.forEach((remote, place) => remote.setPlace(place));
    // Those that stay are not put in again, which would drop the focus.
    for (const element of [...list.children]) if (!remotes.some((remote) => remote.element === element)) element.remove();
    list.append(...remotes.map((remote) => remote.element).filter((element) => !list.contains(element)));
    add.hidden = kept().length >= schema.maxItems;
  };
  const edited = (next) => {
    set(next);
    element.dispatchEvent(new Event("input", { bubbles: true }));
    return next;
  };
  return {
    element,
    read: () => kept().map((remote) => remote.read()),
    write: (values) => set((values ?? []).map(entry)),
    lock(locked) {
      for (const remote of remotes) remote.lock(locked);
      add.disabled = locked;
    },
    complain: ([place, part = "url"], text) => kept()[place]?.complain(part, text),
    forgetRefusal: () => remotes.forEach((remote) => remote.forgetRefusal()),
  };
}

class Remote {
  removed = false;
  isNew;

  #locked = false;
  #parts = new Map();
  #legend = h("legend");
  #slot = h("div", { class: "slot", role: "status" });
  #remove;

  constructor(properties, value, onToggled) {
    this.isNew = !Object.keys(value).length;
    const names = [...BASIC, ...Object.keys(properties).filter((name) => !BASIC.includes(name))];
    const fields = names.map((name) => this.#field(name, properties[name], value[name]));
    const test = button("Test", () => attempt(test, this.#slot, () => this.#test()));
    const toggle = () => {
      this.removed = !this.removed;
      this.element.classList.toggle("removed", this.removed);
      fill(this.#remove, this.removed ? "Keep it" : "Remove");
      this.lock(this.#locked);
      onToggled();
    };
    this.#remove = button("Remove", toggle, { class: "danger" });
    const more = h("div", { class: "fields" }, fields.slice(BASIC.length));
    this.element = h(
      "fieldset",
      { class: "remote", oninput: () => this.#clear() },
      this.#legend,
      h("div", { class: "fields" }, fields.slice(0, BASIC.length)),
      h("details", null, h("summary", null, "Key, model and voices"), more),
      h("div", { class: "actions" }, test, this.#remove),
      this.#slot, // below the buttons, so that an answer does not move them
    );
  }

  read() {
    const values = [...this.#parts].map(([name, { box }]) => [name, box.read()]);
    return Object.fromEntries(values.filter(([, value]) => value !== null));
  }

  setPlace(place) {
    fill(this.#legend, `Remote ${place + 1}`, this.removed && ": removed when you save");
  }

  focus() {
    this.#parts.get("url").box.element.focus();
  }

  lock(locked) {
    for (const { box } of this.#parts.values()) box.lock(locked || this.removed);
    this.#remove.disabled = this.#locked = locked;
  }

  /** Gives the input at fault, if it is one of these. */
  complain(name, text) {
    const part = this.#parts.get(name);
    if (!part) return null;
    // The server's words are for the file, where an entry has a number and its parts have keys.
    const problem = text.replace(new RegExp(`^entry \\d+: (${name} )?`), "").replace("the url", "the address");
    fill(part.problem, sentence(`${part.label} ${problem}`));
    part.box.element.ariaInvalid = "true";
    if (!BASIC.includes(name)) this.element.querySelector("details").open = true;
    return part.box.element;
  }

  #field(name, schema, value) {
    const [label, help] = PARTS[name] ?? [name, sentence(schema.description ?? "")];
    const id = `remote-${++made}`;
    const attributes = { id, "aria-describedby": `${id}-problem ${id}-help` };
    const box = name === "api_key" ? secretBox(attributes) : textBox(schema, attributes);
    const problem = h("p", { id: `${id}-problem`, class: "problem" });
    box.write(value);
    this.#parts.set(name, { box, label, problem });
    const parts = [h("label", { for: id }, label), box.element, problem, h("p", { id: `${id}-help`, class: "help" }, help), box.extra];
    return h("div", { class: name === "url" ? "field wide" : "field" }, parts);
  }

  #clear() {
    fill(this.#slot);
    this.forgetRefusal();
  }

  forgetRefusal() {
    for (const { box, problem } of this.#parts.values()) {
      fill(problem);
      box.element.ariaInvalid = null;
    }
  }

  async #test() {
    this.#clear();
    const body = this.read();
    try {
      const answer = await call("POST", "api/remotes/test", { body });
      // An answer about an address that has been edited since would pass for the new one's.
      if (JSON.stringify(body) === JSON.stringify(this.read())) show(this.#slot, outcome(answer));
    } catch (error) {
      const faults = Object.entries(error.problems ?? {}).map(([name, text]) => this.complain(name, text));
      if (!faults[0]) throw error;
      faults[0].focus();
    }
  }
}

function outcome({ ok, error, voices }) {
  if (!ok) {
    const advice = error.includes("cannot connect") ? " Check the address, and that it is running." : "";
    return notice("error", "It cannot be used", sentence(error.replace(/^Remote \S+: /, "").replace("its url", "its address")) + advice);
  }
  const names = voices.slice(0, MAX_NAMED_VOICES).join(", ") + (voices.length > MAX_NAMED_VOICES ? "…" : "");
  return notice("success", `It speaks, with ${count(voices.length, "voice")}`, names);
}
