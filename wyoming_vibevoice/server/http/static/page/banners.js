// What the server is doing, above every section.

import { connection, reconnect, status } from "./connection.js";
import { button, byId, fill, h, redraw, setText } from "./dom.js";
import { firstChoiceOf, isDown, isStarting, progressOf, speakerOf, stateOf } from "./engines.js";
import { notice, toast } from "./messages.js";

export function startBanners() {
  let wasLost = false;
  connection.follow((state) => {
    const lost = state !== "online" && state !== "unauthorized";
    fill(byId("offline"), lost && offline(state));
    if (wasLost && state === "online") toast("Connected again");
    wasLost = lost;
    draw();
  });
  status.follow(draw);
}

function offline(code) {
  if (code === "signed-out") {
    const reload = button("Reload", () => location.reload());
    const advice = "If this is inside Home Assistant, reload the browser's tab to sign in again.";
    return notice("error", "Your session has ended", advice, reload);
  }
  const title = code === "busy" ? "The server is busy" : "The server cannot be reached";
  const cause = code === "busy" ? "It has too many connections." : "Check that it is running.";
  const advice = `${cause} This page keeps your edits, and reconnects by itself.`;
  return notice("error", title, advice, button("Try now", reconnect));
}

function draw() {
  const facts = connection.value === "online" ? status.value : null;
  // The only live region here, and it has a word or two: progress would make it chatter.
  const [words, tone] = facts ? headline(facts) : absence(connection.value);
  setText(byId("state"), words);
  byId("state").className = `state ${tone}`;
  redraw(byId("activity"), facts && activity(facts), (news) => news && activityNotice(news));
}

function absence(code) {
  if (code === null) return ["Connecting", ""];
  return code === "unauthorized" ? ["Token needed", "warning"] : ["Reconnecting", "error"];
}

function headline({ ready, engines, speaking, verdict }) {
  if (engines.some(({ state }) => state === "downloading")) return ["Downloading", "info"];
  if (!ready) return engines.some(isStarting) ? ["Starting", "info"] : ["Cannot speak", "error"];
  if (verdict.level === "unavailable") {
    if (!speaking.engine) return ["No default voice", "error"];
    return [speaking.engine === speaking.first_choice ? "Failing" : "Using a fallback", "warning"];
  }
  return ["strained", "too-slow"].includes(verdict.level) ? ["Slow", "warning"] : ["Ready", "success"];
}

function activity(facts) {
  const engine = facts.engines.find(({ state }) => state === "downloading") ?? firstChoiceOf(facts);
  if (!isStarting(engine) && !isDown(engine)) return null;
  const { title, state, detail, progress } = engine;
  const speaker = speakerOf(facts);
  return { title, state, detail, progress, fallback: speaker === engine ? null : speaker?.title };
}

function activityNotice({ fallback, ...engine }) {
  if (isDown(engine)) {
    const meanwhile = fallback ? `${fallback} speaks instead.` : "Nothing else can speak.";
    const advice = h("p", null, `${meanwhile} `, h("a", { href: "#status" }, "Status"), " says what to do.");
    return notice(fallback ? "warning" : "error", `${engine.title} is unavailable`, [progressOf(engine), advice]);
  }
  const meanwhile = fallback ? `${fallback} speaks until it is ready.` : "Speech starts once it is ready.";
  const once = engine.state !== "loading" ? "This happens only once. " : "";
  const body = [h("p", null, once + meanwhile), progressOf(engine)];
  return notice("info", `${engine.title} is ${stateOf(engine)[0].toLowerCase()}`, body);
}
