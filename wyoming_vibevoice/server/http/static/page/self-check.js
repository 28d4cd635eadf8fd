// The self-check's card in the Status section.

import { request } from "./api.js";
import { status } from "./connection.js";
import { button, byId, fill, h, icon, redraw, saveFile } from "./dom.js";
import { sentence } from "./format.js";
import { attempt, toast } from "./messages.js";

const OUTCOMES = {
  passed: ["passed its self-check", "success"],
  failed: ["failed its self-check", "error"],
  running: ["is checking itself", "info"],
  pending: ["has not checked itself yet", "info"],
};

const slot = byId("self-check-notice");

export function startSelfCheck() {
  status.follow(({ self_check }) => {
    byId("self-check").hidden = !self_check;
    redraw(byId("self-check-result"), self_check, (check) => check && card(check));
  });
}

function card(check) {
  const { title, outcome, problem, decides, overruled, precision, speech } = check;
  const [words, tone] = OUTCOMES[outcome];
  const refusable = outcome === "failed" && decides;
  const raised = Object.keys(precision?.raised ?? {}).length;
  const notes = [
    `The self-check tests whether ${title} makes proper speech on this machine.`,
    raised > 0 && `To stay accurate, ${raised} of its layers use a higher precision.`,
    speech?.not_run.length > 0 && `It skipped ${speech.not_run.join(". It also skipped ")}.`,
  ];
  return [
    h("div", { class: `verdict ${tone}` }, icon(tone), h("h3", null, `${title} ${words}`)),
    outcome === "failed" && h("p", null, sentence(problem), " ", consequence(check)),
    notes.filter(Boolean).map((note) => h("p", { class: "help" }, note)),
    h(
      "div",
      { class: "actions" },
      speech?.sentences.length > 0 && [action("Listen", listen), action("Download the samples", saveSamples)],
      precision && action("Download the report", saveReport),
      refusable && action(overruled ? "Stop using it" : "Use it anyway", () => change({ overruled: !overruled }), "overrule"),
      outcome !== "running" && action(precision ? "Check again" : "Check now", () => change({ repeat: true }), "repeat"),
    ),
  ];
}

function consequence({ decides, overruled }) {
  if (!decides) return "This model is from your own folder, so it speaks anyway.";
  if (overruled) return "You chose to use it anyway.";
  return "The check can be wrong: if the samples sound right, use it anyway. Either way, please attach the report to a bug. It has no private text, paths or addresses.";
}

const action = (label, work, key = label) => button(label, ({ currentTarget }) => attempt(currentTarget, slot, work), { "data-key": key });

const fetched = async (path) => (await request("GET", path)).blob();

async function listen() {
  const src = URL.createObjectURL(await fetched("api/self-check/samples"));
  fill(byId("self-check-player"), h("audio", { src, controls: true, autoplay: true, "aria-label": "The self-check's samples" }));
}

const saveSamples = async () => saveFile("self-check.wav", await fetched("api/self-check/samples"));

const saveReport = async () => saveFile("self-check.json", await fetched("api/self-check"));

async function change(body) {
  await request("POST", "api/self-check", { body });
  fill(byId("self-check-player"));
  toast(body.repeat ? "The check has begun" : "Saved");
}
