// The Status section.

import { request, settings } from "./api.js";
import { status } from "./connection.js";
import { byId, chip, h, icon, redraw, saveFile, setText } from "./dom.js";
import { placeOf, precisionOf, progressOf, speakerOf, stateOf } from "./engines.js";
import { age, bytes, count, duration, pace } from "./format.js";
import { attempt, load, notice } from "./messages.js";
import { drawPlot } from "./plot.js";
import { Load, SLOT_S, SLOTS } from "./status-load.js";
import { repliesTable } from "./status-replies.js";

const KEPT_REPLIES = 50;
const VERDICTS = {
  good: ["It keeps up", "success"],
  strained: ["It barely keeps up", "warning"],
  "too-slow": ["It is too slow", "error"],
  unavailable: ["The preferred engine cannot speak", "error"],
  unknown: ["Not known yet", "info"],
};

const section = document.querySelector('[data-view="status"]');
const recentLoad = new Load();

export function startStatus() {
  const slot = byId("diagnostics-notice");
  status.follow((facts) => {
    recentLoad.note(facts);
    if (!section.hidden) draw(facts);
  });
  settings.follow((saved) => (byId("text-hint").hidden = saved.settings.keep_text.value));
  byId("diagnostics").addEventListener("click", ({ currentTarget }) => attempt(currentTarget, slot, saveDiagnostics));
  return {
    refresh() {
      draw(status.value);
      load(slot, settings);
    },
  };
}

function draw(facts) {
  const speaker = speakerOf(facts);
  const nobody = facts.engines.some(({ state }) => state === "ready") ? "No engine can speak the default voice." : "No engine can speak right now.";
  const who = speaker ? `${speaker.title} speaks, ${placeOf(speaker)}.` : nobody;
  setText(byId("who-speaks"), facts.verdict.level === "unavailable" ? who : `${who} ${facts.speaking.why}`); // the verdict says why
  redraw(byId("verdict"), { ...facts.verdict, cpu: facts.cpu_advice }, verdict);
  redraw(byId("engines"), [facts.engines, facts.speaking], () => facts.engines.map((engine) => engineRow(engine, engine === speaker)));
  redraw(byId("replies"), facts.replies, repliesTable);
  redraw(byId("facts"), serverFacts(facts), (pairs) => pairs.map(([name, value]) => [h("dt", null, name), h("dd", null, value)]));
  drawFirstAudio(facts.replies);
  drawLoad(facts);
}

function median(values) {
  const sorted = [...values].sort((a, b) => a - b);
  return (sorted[(sorted.length - 1) >> 1] + sorted[sorted.length >> 1]) / 2;
}

function verdict({ level, summary, advice, cpu }) {
  const [title, tone] = VERDICTS[level] ?? VERDICTS.unknown;
  const withCode = (text) => text.split("`").map((part, n) => (n % 2 ? h("code", null, part) : part));
  const tips = h("ul", { class: "advice" }, advice.map((tip) => h("li", null, withCode(tip))));
  return [
    h("div", { class: `verdict ${tone}` }, icon(tone), h("h3", null, title)),
    h("p", null, summary),
    level === "unknown" && h("p", null, h("a", { href: "#speak" }, "Speak a few new sentences"), " to find out."),
    advice.length > 0 && h("div", null, h("h4", null, "What would help"), tips),
    cpu && notice("warning", "The processor lacks AVX2", cpu),
    level !== "unavailable" && h("p", { class: "help" }, "To speak without pauses, an engine must make a second of speech in under a second."),
  ];
}

function engineRow(engine, speaks) {
  const notes = [
    placeOf(engine),
    engine.rtf && `makes speech at ${pace(engine.rtf)} the speed it plays`,
    engine.running && `${engine.running} in progress`,
    engine.waiting && `${engine.waiting} waiting`,
  ];
  const title = h("p", { class: "chips" }, h("strong", null, engine.title), chip(...stateOf(engine)), speaks && chip("In use", "info"));
  return h("li", null, h("div", { class: "grow" }, title, h("p", { class: "help" }, notes.filter(Boolean).join(" · ")), precisionOf(engine), progressOf(engine)));
}

function serverFacts({ version, uptime_s, memory, cache, home_assistant }) {
  const free = memory.available_bytes ? `, ${bytes(memory.available_bytes)} free` : "";
  return [
    ["Version", version],
    ["Running for", age(uptime_s)],
    ["Memory", `${bytes(memory.bytes)} in use${free}`],
    ["Cache", `${count(cache.takes, "recording")}, ${bytes(cache.bytes)}`],
    ["Link to Home Assistant", linkState(home_assistant)],
  ];
}

function linkState(link) {
  if (!link) return "Not set up";
  if (link.problem) return `Failing: ${link.problem}`;
  return link.cleared_at ? `On. Its cache was last cleared at ${new Date(link.cleared_at * 1000).toLocaleString()}.` : "On";
}

function drawFirstAudio(replies) {
  const values = replies.map((reply) => reply.first_audio_s).filter((seconds) => seconds !== null).reverse();
  const figures = `Typically ${duration(median(values))}, and ${duration(Math.max(...values))} at worst, over ${count(values.length, "reply", "replies")}.`;
  drawPlot(byId("first-audio-plot"), {
    values,
    slots: Math.min(KEPT_REPLIES, Math.max(20, values.length)),
    least: 0.1,
    format: duration,
    ends: ["earlier replies", "latest"],
    label: "Bar plot of the wait for first audio",
    caption: `The wait from a reply's first words to its first sound. ${values.length ? figures : "No replies yet."}`,
  });
}

function drawLoad({ active, engines }) {
  const { values } = recentLoad;
  const waiting = engines.reduce((sum, engine) => sum + engine.waiting, 0);
  drawPlot(byId("load-plot"), {
    values,
    slots: SLOTS,
    least: 4,
    format: String,
    ends: [`${age(SLOTS * SLOT_S)} ago`, "now"],
    label: "Bar plot of the replies in progress",
    caption: `Replies in progress while this page is open: ${active} now, ${waiting} waiting, and ${Math.max(...values)} at most.`,
  });
}

async function saveDiagnostics() {
  const response = await request("GET", "api/diagnostics");
  saveFile("wyoming-vibevoice-diagnostics.json", await response.blob());
}
