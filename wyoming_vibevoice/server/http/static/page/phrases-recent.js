// The replies that were just heard, as a way to their takes.

import { settings } from "./api.js";
import { status } from "./connection.js";
import { button, h, redraw } from "./dom.js";
import { attempt } from "./messages.js";

const MAX_OFFERED = 10;
const hasPointer = matchMedia("(hover: hover)");

/** Gives the card. `openTakes` gets a phrase's text and voice. */
export function recentReplies(openTakes) {
  const list = h("div", { class: "recent" });
  const slot = h("div", { class: "slot", role: "alert" });

  const row = (phrase) => {
    const press = ({ currentTarget }) => attempt(currentTarget, slot, () => openTakes(phrase));
    const words = h("div", { class: "grow" }, h("p", null, h("bdi", null, phrase.text)), h("p", { class: "help" }, phrase.voice));
    const named = { "aria-label": `Show takes of ${phrase.text} (${phrase.voice})`, "data-key": JSON.stringify(phrase) };
    return h("li", null, words, button("Show takes", press, named));
  };

  const draw = () => {
    if (!settings.value || !status.value) return;
    const offered = settings.value.settings.keep_text.value ? offers(status.value.replies) : null;
    // A new reply must not push another under the pointer. The status comes again each second.
    if (offered?.length && hasPointer.matches && list.querySelector("li:hover")) return;
    redraw(list, offered, () => {
      if (!offered) return howToGetThem();
      const rows = offered.length ? h("ul", { class: "rows" }, offered.map(row)) : h("p", { class: "empty" }, "The next short replies will appear here.");
      return [h("p", { class: "help" }, "Showing a reply's takes adds it to the phrase book."), h("div", { class: "scroll" }, rows)];
    });
  };
  settings.follow(draw);
  status.follow(draw);
  return h("div", { id: "recent-phrases", class: "card stack" }, h("h3", null, "Recent replies"), list, slot);
}

function howToGetThem() {
  const link = h("a", { href: "#settings" }, "Settings");
  const how = ["To pick one that you have just heard, turn on “Show the text of replies” (", h("code", null, "keep_text"), ") under ", link, "."];
  return h("p", { class: "help" }, "The server does not keep the text of replies. ", how);
}

/** Each once. Of a long reply only the start is kept, which is no use as a phrase. */
function offers(replies) {
  const whole = replies.filter(({ text, chars, wanted_voice, source }) => text?.trim() && [...text].length === chars && wanted_voice && source);
  const phrases = whole.map(({ text, wanted_voice }) => ({ text: text.trim(), voice: wanted_voice }));
  return [...new Map(phrases.map((phrase) => [JSON.stringify(phrase), phrase])).values()].slice(0, MAX_OFFERED);
}
