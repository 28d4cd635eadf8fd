// The Settings section: a form made from the server's schema.

import { settings, voices } from "./api.js";
import { byId, fill, h, onSubmit, redraw, setText } from "./dom.js";
import { count, sentence } from "./format.js";
import { attempt, load, mayOverwrite, notice, toast } from "./messages.js";
import { Field } from "./settings-field.js";
import { COMMON, GROUPS, ORDER, wording } from "./settings-wording.js";

const TRIES = 3;

const fields = new Map();
const slot = byId("save-notice");
let resuming = null; // a draft that waits for the form to be built
const edited = () => [...fields.values()].filter((field) => field.edited);

export function startSettings() {
  const form = byId("settings-form");
  settings.follow(draw);
  for (const type of ["input", "change"]) form.addEventListener(type, drawSaveBar);
  onSubmit(form, () => attempt(byId("save-settings"), slot, save));
  byId("discard").addEventListener("click", () => {
    for (const field of edited()) field.discard();
    drawSaveBar();
  });
  return {
    refresh: () => load(byId("settings-notice"), settings, voices),
    draft: () => (edited().length ? edited().map((field) => field.draft) : resuming),
    resume: (draft) => (resuming = [...draft]),
  };
}

function draw({ schema, settings: saved, mistake, file }) {
  if (Object.keys(saved).some((name) => !fields.has(name))) build(schema.properties, saved);
  for (const [name, field] of fields) if (saved[name]) field.update(saved[name]);
  for (const draft of resuming ?? []) fields.get(draft.name)?.resume(draft);
  resuming = null;
  const pending = (test) => Object.keys(saved).filter((name) => saved[name].pending_restart && test(saved[name])).map((name) => fields.get(name).label);
  // What waits, though a change to it usually does not, is a guard that was removed.
  const [waiting, guards] = [pending((each) => each.needs_restart), pending((each) => !each.needs_restart)];
  redraw(byId("settings-state"), [mistake, waiting, guards], () => [
    guards.length > 0 && notice("warning", "A restart will remove a protection", `These settings are missing or cut short in ${file}: ${guards.join(", ")}. Their old values apply until the server restarts. If you did not mean that, put them back first.`),
    mistake && notice("error", "The settings file has a mistake", `${sentence(mistake)} The server keeps its last good settings. Correct ${file}. In the add-on, a restart repairs it.`),
    waiting.length > 0 && notice("warning", "Restart the server or the add-on", `These settings are saved, and apply after a restart: ${waiting.join(", ")}.`),
  ]);
  drawSaveBar();
}

function build(properties, saved) {
  const place = (name) => (ORDER.includes(name) ? ORDER.indexOf(name) : ORDER.length);
  const names = Object.keys(saved).sort((a, b) => place(a) - place(b));
  for (const name of names) if (!fields.has(name)) fields.set(name, new Field(name, properties[name]));
  const groupOf = (name) => (saved[name].common ? COMMON : wording(name).group);
  const card = (group) => {
    const rows = names.filter((name) => groupOf(name) === group).map((name) => fields.get(name).element);
    const title = h("h3", null, group);
    if (group === COMMON) return h("div", { class: "card" }, title, rows);
    return rows.length > 0 && h("details", { class: "card" }, h("summary", null, title), rows);
  };
  fill(byId("settings-groups"), GROUPS.map(card));
}

function drawSaveBar() {
  const { length } = edited();
  const bar = byId("save-bar");
  if (!length && bar.contains(document.activeElement)) byId("settings-title").focus({ preventScroll: true });
  if (!length) {
    fill(slot);
    forgetRefusals();
  }
  if (!byId("settings-form").querySelector('[aria-invalid="true"]')) slot.querySelector(".marked")?.remove();
  bar.hidden = !length;
  setText(byId("unsaved"), count(length, "unsaved change"));
  byId("nav").querySelector('[href="#settings"]').classList.toggle("edited", length > 0);
}

/** Also of a field that was not edited: Engines is wrong while a remote that it names is removed. */
function forgetRefusals() {
  for (const field of fields.values()) field.forgetRefusal();
}

/** Only edited values are sent, so another tab's changes to other settings stay. */
async function save(tries = 1) {
  const { revision } = settings.value; // as it is before the question, which may stay open a while
  const changes = edited();
  if (!changes.length || !(await mayOverwrite(changes.filter((field) => field.clashes).map((field) => field.comparison)))) return;
  const values = Object.fromEntries(changes.map((field) => [field.name, field.value]));
  forgetRefusals();
  try {
    await settings.change("PATCH", { body: { revision, values } });
  } catch (error) {
    if (error.code !== "conflict" || tries === TRIES) return complain(error);
    await settings.refresh();
    return save(tries + 1);
  }
  for (const field of changes) field.settle(values[field.name]);
  drawSaveBar();
  const later = changes.some(({ name }) => settings.value.settings[name].pending_restart);
  toast(later ? "Saved. Restart the server to use it." : "Settings saved");
  voices.refresh().catch(() => {});
}

function complain(error) {
  const inputs = Object.entries(error.problems ?? {}).map(([path, text]) => {
    const [name, ...rest] = path.split(".");
    return fields.get(name)?.complain(rest, text);
  });
  if (!inputs.length || !inputs.every(Boolean)) throw error;
  fill(slot, notice("error marked", `Nothing was saved. Correct the ${inputs.length > 1 ? "marked values" : "marked value"}.`));
  inputs[0].focus();
  inputs[0].scrollIntoView({ block: "center" });
}
