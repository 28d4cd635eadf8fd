// The list of presets.

import { voices } from "./api.js";
import { followingSelect, select, textBox } from "./settings-controls.js";
import { voiceOptions } from "./voices.js";

const PRIORITIES = [["", "Normal"], ["alert", "Alert"], ["background", "Background"]];

export const PRESETS = {
  noun: "Preset",
  add: "Add a preset",
  parts: {
    name: ["Name", "Home Assistant lists it among the voices. Automations that use it need the new name if you change it."],
    voice: ["Voice", "Who speaks."],
    speed: ["Speed", "From 0.5 to 2 times the usual speed."],
    volume_db: ["Volume (dB)", "From -40 to 12. At -10 it sounds about half as loud."],
    sound: ["Sound first", "chime, alert, done, or a file in your sounds folder."],
    priority: ["Priority", "An alert is made before other replies when the server is busy."],
    instructions: ["Instructions", "How to speak, such as “Whisper”. Only some remote engines follow them."],
  },
  basic: ["name", "voice", "speed", "volume_db", "sound"],
  more: "Priority and instructions",
  controlFor(name, schema, attributes) {
    if (name === "voice") return followingSelect(voices, attributes, () => [["", "The default voice"], ...voiceOptions({ presets: false })]);
    return name === "priority" ? select(attributes, () => PRIORITIES) : textBox(schema, attributes);
  },
};
