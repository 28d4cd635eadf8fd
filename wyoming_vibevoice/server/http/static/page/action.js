// The Home Assistant action that speaks the text box in the chosen voice.

import { byId, fill, h } from "./dom.js";
import { notice, show } from "./messages.js";

/** JSON's quoting is YAML's too, but for a few characters. Home Assistant would run `{{`, `{%` and `{#`. */
const quoted = (text) =>
  JSON.stringify(text.toWellFormed().replace(/\{(?=[{%#])/g, "{{ '{' }}")).replace(
    /[\x7f-\x9f\u2028\u2029\ufeff\ufffe\uffff]/g,
    (character) => `\\u${character.charCodeAt(0).toString(16).padStart(4, "0")}`,
  );

const actionFor = (text, voice) => [
  "action: tts.speak",
  "target:",
  "  entity_id: tts.vibevoice",
  "data:",
  "  media_player_entity_id: media_player.your_speaker",
  `  message: ${quoted(text.trim())}`,
  ...(voice ? ["  options:", `    voice: ${quoted(voice)}`] : []),
];

/** From a box on the page, since browsers offer `navigator.clipboard` only over HTTPS. */
export function copyAction(text, voice) {
  const [lines, slot, pressed] = [actionFor(text, voice), byId("action"), document.activeElement];
  // Two more rows, for the last newline and a scroll bar. Else Firefox scrolls the first one away.
  const box = h("textarea", { class: "code", readonly: true, rows: lines.length + 2, "aria-label": "The action" });
  box.value = `${lines.join("\n")}\n`;
  const outcome = h("div", { role: "status" });
  fill(slot, outcome, box);
  box.focus();
  box.select();
  const copied = document.execCommand("copy");
  if (copied) pressed.focus();
  const next = "Paste it into an automation, or into Settings › Tools › Actions, in YAML mode. Then put in your own speaker.";
  show(outcome, notice(copied ? "success" : "info", copied ? "Copied" : "Copy this", next));
}
