// The control for a setting that is a list of entries with several parts each.
//
// A `kind` has the words for it: `noun`, `add`, `parts` as [label, help], the `basic` ones, and
// `more` for the rest. It also has `controlFor(name, schema, attributes)`, and may have `actions(entry)`.

import { button, fill, h } from "./dom.js";
import { sentence } from "./format.js";

let made = 0; // for ids

/** As the other controls, with `complain(path, text)` for a problem inside it. */
export function listControl(kind, schema, { id }) {
  let entries = [];
  const list = h("div");
  const add = button(kind.add, () => edited([...entries, make({})]).at(-1).focus(), { id, icon: "plus" });
  const element = h("fieldset", { class: "bare", "aria-labelledby": `${id}-name` }, list, add);

  const kept = () => entries.filter((entry) => !entry.removed);
  // A removed one keeps its place until the save, or the next would move under the pointer.
  const make = (value) =>
    new Entry(kind, schema.items.properties, value, () => {
      const { length } = entries;
      edited(entries.slice(0, entries.findLastIndex((entry) => !(entry.removed && entry.isNew)) + 1));
      if (entries.length < length) add.focus();
    });
  const set = (next) => {
    entries = next;
    entries.forEach((entry, place) => entry.setPlace(place));
    // Those that stay are not put in again, which would drop the focus.
    for (const element of [...list.children]) if (!entries.some((entry) => entry.element === element)) element.remove();
    list.append(...entries.map((entry) => entry.element).filter((element) => !list.contains(element)));
    add.hidden = kept().length >= schema.maxItems;
  };
  const edited = (next) => {
    set(next);
    element.dispatchEvent(new Event("input", { bubbles: true }));
    return next;
  };
  return {
    element,
    read: () => kept().map((entry) => entry.read()),
    write: (values) => set((values ?? []).map(make)),
    lock(locked) {
      for (const entry of entries) entry.lock(locked);
      add.disabled = locked;
    },
    complain: ([place, part = kind.basic[0]], text) => kept()[place]?.complain(part, text),
    forgetRefusal: () => entries.forEach((entry) => entry.forgetRefusal()),
  };
}

class Entry {
  removed = false;
  isNew;
  slot = h("div", { class: "slot", role: "status" });

  #kind;
  #locked = false;
  #parts = new Map();
  #legend = h("legend");
  #remove;

  constructor(kind, properties, value, onToggled) {
    const { basic, noun } = (this.#kind = kind);
    this.isNew = !Object.keys(value).length;
    const names = [...basic, ...Object.keys(properties).filter((name) => !basic.includes(name))];
    const fields = names.map((name) => this.#field(name, properties[name], value[name]));
    const toggle = () => {
      this.removed = !this.removed;
      this.element.classList.toggle("removed", this.removed);
      fill(this.#remove, this.removed ? "Keep it" : "Remove");
      this.lock(this.#locked);
      onToggled();
    };
    this.#remove = button("Remove", toggle, { class: "danger" });
    const more = h("div", { class: "fields" }, fields.slice(basic.length));
    this.element = h(
      "fieldset",
      { class: `entry ${noun.toLowerCase()}`, oninput: () => this.clear() },
      this.#legend,
      h("div", { class: "fields" }, fields.slice(0, basic.length)),
      h("details", null, h("summary", null, kind.more), more),
      h("div", { class: "actions" }, kind.actions?.(this), this.#remove),
      this.slot, // below the buttons, so that an answer does not move them
    );
  }

  read() {
    const values = [...this.#parts].map(([name, { box }]) => [name, box.read()]);
    return Object.fromEntries(values.filter(([, value]) => value !== null));
  }

  setPlace(place) {
    fill(this.#legend, `${this.#kind.noun} ${place + 1}`, this.removed && ": removed when you save");
  }

  focus() {
    this.#parts.get(this.#kind.basic[0]).box.element.focus();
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
    if (!this.#kind.basic.includes(name)) this.element.querySelector("details").open = true;
    return part.box.element;
  }

  clear() {
    fill(this.slot);
    this.forgetRefusal();
  }

  forgetRefusal() {
    for (const { box, problem } of this.#parts.values()) {
      fill(problem);
      box.element.ariaInvalid = null;
    }
  }

  #field(name, schema, value) {
    const [label, help] = this.#kind.parts[name] ?? [name, sentence(schema.description ?? "")];
    const id = `entry-${++made}`;
    const box = this.#kind.controlFor(name, schema, { id, "aria-describedby": `${id}-problem ${id}-help` });
    const problem = h("p", { id: `${id}-problem`, class: "problem" });
    box.write(value);
    this.#parts.set(name, { box, label, problem });
    const parts = [h("label", { for: id }, label), box.element, problem, h("p", { id: `${id}-help`, class: "help" }, help), box.extra];
    return h("div", { class: name === this.#kind.basic[0] ? "field wide" : "field" }, parts);
  }
}
