// The list of remote engines, each with a test.

import { call } from "./api.js";
import { button } from "./dom.js";
import { count, sentence } from "./format.js";
import { attempt, notice, show } from "./messages.js";
import { secretBox, textBox } from "./settings-controls.js";

const PARTS = {
  url: ["Address", "tcp://HOST:10200 for a Wyoming server, or http://HOST:PORT/v1 for OpenAI's API."],
  name: ["Name", "Optional: a-z, 0-9, _ and -."],
  api_key: ["API key", "For OpenAI's API. A saved one is never shown."],
  model: ["Model", "For OpenAI's API."],
  voices: ["Voices", "Separate the names with commas. Leave it empty to use the server's own list."],
  languages: ["Languages", "For voices whose language the server does not give. Separate them with commas."],
};
const MAX_NAMED_VOICES = 5;

export const REMOTES = {
  noun: "Remote",
  add: "Add a remote engine",
  parts: PARTS,
  basic: ["url", "name"],
  more: "Key, model and voices",
  controlFor: (name, schema, attributes) => (name === "api_key" ? secretBox(attributes) : textBox(schema, attributes)),
  actions(remote) {
    const control = button("Test", () => attempt(control, remote.slot, () => test(remote)));
    return control;
  },
};

async function test(remote) {
  remote.clear();
  const body = remote.read();
  try {
    const answer = await call("POST", "api/remotes/test", { body });
    // An answer about an address that has been edited since would pass for the new one's.
    if (JSON.stringify(body) === JSON.stringify(remote.read())) show(remote.slot, outcome(answer));
  } catch (error) {
    const faults = Object.entries(error.problems ?? {}).map(([name, text]) => remote.complain(name, text));
    if (!faults[0]) throw error;
    faults[0].focus();
  }
}

function outcome({ ok, error, voices }) {
  if (!ok) {
    const advice = error.includes("cannot connect") ? " Check the address, and that it is running." : "";
    return notice("error", "It cannot be used", sentence(error.replace(/^Remote \S+: /, "").replace("its url", "its address")) + advice);
  }
  const names = voices.slice(0, MAX_NAMED_VOICES).join(", ") + (voices.length > MAX_NAMED_VOICES ? "…" : "");
  return notice("success", `It speaks, with ${count(voices.length, "voice")}`, names);
}
