// The table of recent replies.

import { chip, h } from "./dom.js";
import { duration, pace } from "./format.js";

const DOORS = { wyoming: "Wyoming", websocket: "Page or API", openai: "OpenAI API" };
const CLOCK = new Intl.DateTimeFormat(undefined, { timeStyle: "medium" });

const COLUMNS = {
  Time: (reply) => CLOCK.format(1000 * reply.ended_at),
  Result: result,
  "First audio": (reply) => duration(reply.first_audio_s),
  Length: (reply) => duration((reply.source && reply.audio_s) || null),
  "Made at": (reply) => (reply.source === "stored" ? "Stored" : pace(reply.rtf)),
  Voice: ({ voice, engine }) => (voice ? `${voice} (${engine})` : "–"),
  From: ({ door }) => DOORS[door] ?? door,
};

export function repliesTable(replies) {
  if (!replies.length) return h("p", { class: "empty" }, "Nothing has been spoken since the server started.");
  const withText = replies.some(({ text }) => text !== null);
  const names = [...Object.keys(COLUMNS), ...(withText ? ["Text"] : [])];
  const row = (reply) => {
    const cells = Object.values(COLUMNS).map((cell) => h("td", null, cell(reply)));
    return h("tr", null, cells, withText && h("td", { class: "said", dir: "auto" }, reply.text));
  };
  const head = h("tr", null, names.map((name) => h("th", { scope: "col" }, name)));
  return h("table", { class: "replies" }, h("thead", null, head), h("tbody", null, replies.map(row)));
}

function result({ outcome, source, fell_back, stalls, stalled_s }) {
  if (outcome === "cancelled") return chip("Stopped");
  if (outcome === "busy") return chip("Too busy", "warning");
  if (outcome !== "done") return chip(`Failed: ${outcome}`, "error");
  if (!source) return chip("Nothing to say");
  if (fell_back) return chip("Fallback voice", "warning");
  return stalls ? chip(`Paused ${duration(stalled_s)}`, "warning") : chip("Spoken", "success");
}
