// Tells what happened and what to do: in place, in passing, or as a question.

import { connection, reconnect, status } from "./connection.js";
import { button, byId, fill, h, icon, isEnabled, setEnabled } from "./dom.js";
import { count, sentence } from "./format.js";

const TOAST_MS = 5000;
// The server's own suggestions are for programmers.
const FAILURES = {
  unreachable: ["The server cannot be reached", "Check that it is running, then try again."],
  "signed-out": ["Your session has ended", "Reload the page to sign in again."],
  unauthorized: ["The token is missing or has changed", "Enter it, then try again."],
  forbidden: ["The server refused this", "If there is a proxy, it must pass the Host header on unchanged."],
  busy: ["The server is busy", "Try again in a moment."],
  conflict: ["This was changed somewhere else", "The page now shows that change. Check it, then try again."],
  limit: ["That is too much at once", "Try something shorter."],
  "bad-request": ["That cannot be used", "Correct it, then try again."],
  "bad-setting": ["A setting cannot be used", "Correct it, then save again."],
  "cannot-save": ["That could not be saved", "Check that the server's disk has room and can be written, then try again."],
  "bad-voice": ["That voice cannot be used", "Choose another voice."],
  "not-found": ["That is no longer there", "It may have been removed somewhere else."],
  unavailable: ["Speech is not available right now", "Status shows what each engine is doing."],
  "download-failed": ["A download failed", "Check the server's internet connection and free disk space."],
  "no-microphone": ["The microphone is not available", "Allow it in the browser's settings for this site."],
};
const UNFORESEEN = ["Something went wrong", "Try again. The server's log may say more."];
const SELF_EVIDENT = ["unreachable", "signed-out", "unauthorized", "conflict"];

export function notice(tone, title, body, action) {
  const text = typeof body === "string" ? h("p", null, body) : body;
  const words = h("div", null, h("strong", null, title), text);
  return h("div", { class: `notice ${tone}` }, icon(tone), words, action);
}

export function failure({ code, message, retryAfterS }) {
  const [title, usual] = FAILURES[code] ?? UNFORESEEN;
  const advice = retryAfterS ? `Try again in ${count(retryAfterS, "second")}.` : usual;
  const cause = SELF_EVIDENT.includes(code) ? "" : sentence(message);
  const element = notice(code === "busy" ? "warning" : "error", title, `${cause} ${advice}`.trim());
  element.dataset.code = code;
  return element;
}

export function show(slot, element) {
  fill(slot, element);
  // The save bar is always in view, and scrolling to it would only move the form.
  if (!slot.closest(".save-bar")) slot.scrollIntoView({ block: "nearest" });
}

export function showFailure(slot, error) {
  if (!(error instanceof DOMException) && typeof error.code !== "string") reportError(error);
  if (error.code === "unreachable" || error.code === "unauthorized") reconnect();
  show(slot, failure(error));
}

/** Runs `work` unless `control` is already at it, and shows any failure in `slot`. */
export async function attempt(control, slot, work) {
  if (!isEnabled(control)) return;
  setEnabled(control, false);
  control.classList.add("busy");
  fill(slot);
  try {
    await work();
  } catch (error) {
    showFailure(slot, error);
  } finally {
    setEnabled(control, true);
    control.classList.remove("busy");
  }
}

/** For what nobody asked for, so a lost connection is left to the banner. */
export async function load(slot, ...resources) {
  try {
    await Promise.all(resources.map((resource) => resource.refresh()));
    slot.querySelector(".not-loaded")?.remove();
  } catch (error) {
    if (SELF_EVIDENT.includes(error.code) && resources.every(({ value }) => value)) return reconnect();
    const element = failure(error);
    element.classList.add("not-loaded");
    element.append(button("Try again", () => load(slot, ...resources)));
    fill(slot, element);
  }
}

let toastTimer;

export function toast(text) {
  fill(byId("toast"), text);
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => fill(byId("toast")), TOAST_MS);
}

/** For screen readers only. */
export const announce = (text) => fill(byId("announcer"), text);

/** Resolves with whether the user agreed. The safe answer has the focus. */
export function ask(title, body, agree) {
  const dialog = h("dialog", { "aria-labelledby": "question", "aria-describedby": "question-body" });
  const answers = [
    button(agree ? "Cancel" : "Close", () => dialog.close(), { autofocus: true }),
    agree && button(agree, () => dialog.close("yes"), { class: "primary" }),
  ];
  const parts = [
    h("h2", { id: "question" }, title),
    h("div", { id: "question-body", class: "stack" }, body),
    h("div", { class: "actions" }, answers),
  ];
  fill(dialog, h("div", { class: "stack" }, parts));
  document.body.append(dialog);
  dialog.showModal();
  return new Promise((resolve) => {
    dialog.addEventListener("close", () => {
      dialog.remove();
      resolve(dialog.returnValue === "yes");
    });
  });
}

/** Asks only if there are `comparisons`, each of a saved value with the user's. */
export function mayOverwrite(comparisons) {
  const list = h("ul", null, comparisons.map((text) => h("li", null, text)));
  return !comparisons.length || ask("Changed somewhere else", ["While you were editing:", list], "Save mine anyway");
}

/** A failure goes when its cause does. Without `codes`, any goes that has no "Try again". */
export function forgetFailures(within, codes) {
  for (const element of within.querySelectorAll(".slot > .notice[data-code]")) {
    if (codes ? codes.includes(element.dataset.code) : !element.matches(".not-loaded")) element.remove();
  }
}

connection.follow((state) => state === "online" && forgetFailures(document, ["unreachable", "unauthorized", "signed-out"]));
addEventListener("input", ({ target }) => target.form && forgetFailures(target.form, ["bad-request", "bad-setting", "bad-voice", "limit"]));

let before = null;
status.follow((facts) => {
  const isBack = ({ name, state }) => state === "ready" && before.engines.some((was) => was.name === name && was.state !== state);
  if (before && facts.engines.some(isBack)) forgetFailures(document, ["unavailable", "download-failed"]);
  if (before?.active && !facts.active) forgetFailures(document, ["busy"]);
  before = facts;
});
