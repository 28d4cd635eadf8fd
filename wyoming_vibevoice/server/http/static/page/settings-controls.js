// A control for each kind of value that the schema describes.
//
// Each has an `element`, `read()`, `write(value)` and `lock(locked)`. Null is "not set".

import { voices } from "./api.js";
import { h, setOptions } from "./dom.js";
import { MASK } from "./settings-secrets.js";
import { voiceOptions } from "./voices.js";

// "1,5" is a decimal. A whole number has no mark at all, since "1.000" may be one or a thousand.
const NUMBERS = { integer: /^[-+]?\d{1,15}$/, number: /^[-+]?(\d{1,15}[.,]?\d*|[.,]\d+)$/ };

export const branchesOf = (schema) => schema.anyOf ?? [schema];

/** `attributes` go on the input that the label names. */
export function controlFor(name, schema, attributes, label) {
  const [main] = branchesOf(schema).filter(({ type }) => type && type !== "null");
  if (name === "voice") return followingSelect(voices, attributes, () => [["", "Automatic"], ...voiceOptions()]);
  if (schema.type === "boolean") return toggle(attributes);
  if (schema.enum) return select(attributes, () => schema.enum.map((value) => [value, value]));
  const box = textBox(main ?? {}, attributes);
  return branchesOf(schema).some((branch) => branch.const === "off") ? orOff(box, label) : box;
}

function toggle(attributes) {
  const element = h("input", { type: "checkbox", role: "switch", ...attributes });
  return {
    element,
    read: () => element.checked,
    write: (value) => (element.checked = value),
    lock: (locked) => (element.disabled = locked),
  };
}

export function select(attributes, options) {
  const element = h("select", attributes);
  return {
    element,
    read: () => element.value || null,
    write: (value) => setOptions(element, options(), value ?? ""),
    lock: (locked) => (element.disabled = locked),
  };
}

export function followingSelect(signal, attributes, options) {
  const control = select(attributes, options);
  signal.follow(() => control.write(control.read()));
  return control;
}

/** Numbers are text too: a number input drops what it cannot read, and the server says it better. */
export function textBox({ type, minimum }, attributes) {
  // A phone's number pad has no minus.
  const inputmode = minimum >= 0 && { integer: "numeric", number: "decimal" }[type];
  const element = h("input", { inputmode, autocomplete: "off", autocapitalize: "off", spellcheck: "false", ...attributes });
  const read = () => {
    const text = element.value.trim();
    if (!text) return null;
    if (type === "array") return text.split(",").map((part) => part.trim()).filter(Boolean);
    return NUMBERS[type]?.test(text) ? Number(text.replace(",", ".")) : text;
  };
  return {
    element,
    read,
    write: (value) => (element.value = Array.isArray(value) ? value.join(", ") : (value ?? "")),
    lock: (locked) => (element.readOnly = locked),
  };
}

/** The mask of a saved secret is never in the box, where a new one would be pasted onto it. */
export function secretBox(attributes) {
  const box = textBox({}, { type: "password", autocomplete: "new-password", ...attributes });
  const drop = h("input", { type: "checkbox" });
  const extra = h("label", { class: "choice" }, drop, "Remove the saved key");
  return {
    element: box.element,
    extra,
    read: () => box.read() ?? (extra.hidden || drop.checked ? null : MASK),
    write(value) {
      [extra.hidden, drop.checked] = [value !== MASK, false];
      box.element.placeholder = extra.hidden ? "" : "Saved. A new one replaces it.";
      box.write(extra.hidden ? value : null);
    },
    lock: (locked) => box.lock((drop.disabled = locked)),
  };
}

function orOff(box, label) {
  const off = h("input", { type: "checkbox", "aria-label": `${label}: off` });
  const follow = () => (box.element.disabled = off.checked);
  off.addEventListener("change", follow);
  return {
    element: [box.element, h("label", { class: "choice" }, off, "Off")],
    read: () => (off.checked ? "off" : box.read()),
    write(value) {
      off.checked = value === "off";
      box.write(off.checked ? null : value);
      follow();
    },
    lock: (locked) => box.lock((off.disabled = locked)),
  };
}
