// A control for each kind of value that the schema describes.
//
// Each has an `element`, `read()`, `write(value)` and `lock(locked)`. Null is "not set".

import { voices } from "./api.js";
import { h, setOptions } from "./dom.js";
import { voiceOptions } from "./voices.js";

export const branchesOf = (schema) => schema.anyOf ?? [schema];

/** `attributes` go on the input that the label names. */
export function controlFor(name, schema, attributes, label) {
  const [main] = branchesOf(schema).filter(({ type }) => type && type !== "null");
  if (name === "voice") return voiceSelect(attributes);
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

function select(attributes, options) {
  const element = h("select", attributes);
  return {
    element,
    read: () => element.value || null,
    write: (value) => setOptions(element, options(), value ?? ""),
    lock: (locked) => (element.disabled = locked),
  };
}

function voiceSelect(attributes) {
  const control = select(attributes, () => [["", "Automatic"], ...voiceOptions()]);
  voices.follow(() => control.write(control.read()));
  return control;
}

/** Numbers are text too: a number input drops what it cannot read, and the server says it better. */
export function textBox({ type, minimum }, attributes) {
  const numeric = type === "number" || type === "integer";
  // A phone's number pad has no minus.
  const inputmode = numeric && minimum >= 0 ? "decimal" : null;
  const element = h("input", { inputmode, autocomplete: "off", autocapitalize: "off", spellcheck: "false", ...attributes });
  const read = () => {
    const text = element.value.trim();
    if (!text) return null;
    if (type === "array") return text.split(",").map((part) => part.trim()).filter(Boolean);
    // "1,5" is a decimal, but "16,000" is not 16.
    const number = Number(type === "number" ? text.replace(",", ".") : text);
    return numeric && Number.isFinite(number) ? number : text;
  };
  return {
    element,
    read,
    write: (value) => (element.value = Array.isArray(value) ? value.join(", ") : (value ?? "")),
    lock: (locked) => (element.readOnly = locked),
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
