// Builds elements. A string only ever becomes a text node, so nothing is read as markup.

const SVG = "http://www.w3.org/2000/svg";
const drawn = new WeakMap();

export const byId = (id) => document.getElementById(id);

/** `on…` attributes are listeners. Attributes and children that are null or false are left out. */
export const h = (tag, attributes, ...children) =>
  build(document.createElement(tag), attributes, children);

export const svg = (tag, attributes, ...children) =>
  build(document.createElementNS(SVG, tag), attributes, children);

function build(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes ?? {})) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (value != null && value !== false) element.setAttribute(name, value === true ? "" : value);
  }
  fill(element, children);
  return element;
}

/** The focus stays on the control that has the same `data-key`. */
export function fill(element, ...children) {
  const key = element.contains(document.activeElement) && document.activeElement.dataset.key;
  element.replaceChildren(...children.flat(Infinity).filter((child) => child || child === 0));
  if (key) focusKey(element, key, { preventScroll: true });
}

export function focusKey(within, key, options) {
  [...within.querySelectorAll("[data-key]")].find((each) => each.dataset.key === key)?.focus(options);
}

/** Redrawing what has not changed would lose a selection, and a screen reader's place. */
export function redraw(element, data, draw) {
  const print = JSON.stringify(data);
  if (drawn.get(element) === print) return;
  drawn.set(element, print);
  fill(element, draw(data));
}

export function setText(element, text) {
  if (element.textContent !== text) element.textContent = text;
}

export const icon = (name) =>
  svg("svg", { class: "icon", "aria-hidden": "true" }, svg("use", { href: `#icon-${name}` }));

/** Into the page, since a browser would ask for the file anew when the server may be gone. */
export function loadIcons() {
  const request = Object.assign(new XMLHttpRequest(), { responseType: "document" });
  request.onload = () => request.status === 200 && document.body.append(request.response.documentElement);
  request.open("GET", new URL("icons.svg", import.meta.url));
  request.send();
}

export const chip = (text, tone = "") => h("span", { class: `chip ${tone}` }, text);

export const button = (label, onclick, { icon: name, ...attributes } = {}) =>
  h("button", { type: "button", onclick, ...attributes }, name && icon(name), label);

export const iconButton = (name, label, onclick, attributes) =>
  button(null, onclick, { icon: name, class: "round", "aria-label": label, title: label, ...attributes });

/** Not `disabled`, which would drop the focus. */
export const setEnabled = (control, enabled) => control.setAttribute("aria-disabled", !enabled);

export const isEnabled = (control) => control.getAttribute("aria-disabled") !== "true";

/** A double click is one press. By its second click, another row's button may be under the pointer. */
export function pressOnce() {
  let pressed = false; // the first click was on a button
  const guard = (event) => {
    const onButton = Boolean(event.target.closest?.("button"));
    if (event.detail === 1) pressed = onButton;
    if (event.detail < 2 || !(pressed || onButton)) return;
    event.preventDefault();
    event.stopPropagation();
  };
  for (const type of ["mousedown", "click"]) addEventListener(type, guard, { capture: true });
}

export function onSubmit(form, handle) {
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    handle();
  });
}

/** `options` are `[value, label]`. A value that is not among them is added, and so is not lost. */
export function setOptions(select, options, value = select.value) {
  const all = options.some(([each]) => each === value) ? options : [...options, [value, value]];
  redraw(select, all, () => all.map(([each, label]) => h("option", { value: each }, label)));
  select.value = value;
}

export function saveFile(name, blob) {
  const href = URL.createObjectURL(blob);
  h("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}
