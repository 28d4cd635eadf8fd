// Plain names and help for the settings. One that is missing here gets the schema's own words.

import { sentence } from "./format.js";

export const COMMON = "Common";
const OTHER = "Other";

// By group: [label, help, unit]. The server says which are common, and those go first.
const WORDING = {
  Sound: {
    voice: ["Default voice", "For requests that name none. An assistant in Home Assistant names its own."],
    region: ["Country", "Such as GB, where 04/03 is in March. Left empty, it is Home Assistant's, if that is linked, or the voice's."],
    speed: ["Speed", "How fast it talks, at the same pitch."],
    loudness: ["Loudness", "Brings every voice to one level, in LUFS. Nearer to zero is louder."],
    lead_in_ms: ["Silence before a reply", "Raise it if your speaker cuts off the first word.", "ms"],
    tail_ms: ["Silence after a reply", "Raise it if your speaker cuts off the last word.", "ms"],
    sentence_gap_ms: ["Pause between sentences", "A longer pause sounds calmer.", "ms"],
    compress: ["Even out the volume", "Brings loud and soft syllables closer, for small speakers and noisy rooms."],
    trim: ["Trim silence", "Cuts the silence that an engine leaves before and after speech."],
    crossfade_ms: ["Crossfade", "How long two pieces of audio overlap where they join.", "ms"],
    sample_rate: ["Sample rate", "Of the audio that Home Assistant gets.", "Hz"],
    chunk_ms: ["Chunk length", "Sends audio in pieces of this length. Off, it is sent as it is made.", "ms"],
  },
  Presets: {
    presets: ["Your presets", "A preset is a voice with its own speed, volume and sound, such as “Emma, night” or “Smoke alarm”. Choose it like any voice."],
  },
  "Engines and load": {
    engine: ["Engines", "What makes the speech, in the order to try: vibevoice, piper or a remote's name, with commas. “auto” is your remotes, VibeVoice, then Piper."],
    remotes: ["Remote engines", "Other speech servers, such as one with a graphics card. They get the text of replies. Unless Engines is “auto”, name them there too."],
    max_concurrent: ["Replies at once", "How many each engine speaks at the same time."],
    max_queue: ["Replies that may wait", "For each engine. Any more are told that it is busy."],
    fallback_after_s: ["Patience", "How late an engine may be before the next one speaks instead.", "s"],
    pacing: ["Pacing", "On a slow machine, pauses between sentences and not inside them."],
    idle_unload_s: ["Free memory when idle", "Unloads the models after this long unused. 0 is never.", "s"],
  },
  "The VibeVoice model": {
    cfg: ["Guidance (cfg)", "How strictly it keeps to the text and the voice. Unless it is set, it is 1.5 for English voices and 3 for others, whose level is then kept from swelling."],
    steps: ["Steps", "Rounds of refining the sound. Fewer are faster."],
    solver: ["Solver", "The method of refining. “sde” adds randomness at each step."],
    device: ["Device", "“cpu” is the processor, “cuda” or “cuda:1” an NVIDIA card, “mps” an Apple chip. “auto” prefers a graphics card."],
    precision: ["Precision", "Smaller numbers use less memory and are faster. “auto” suits the device: on a processor it is int8, or int4 where int8 is too slow or does not fit."],
    threads: ["Processor threads", "How many cores it may use."],
    voices_mirror: ["Mirror for VibeVoice's voices", "The address of a web folder that has them, such as https://example.com/voices. Leave it empty to use GitHub."],
    model: ["Model folder", "Used in place of the download."],
  },
  "Stored speech and privacy": {
    cache: ["Cache", "Stores replies, so that a repeat starts at once. Pinned takes play either way."],
    cache_mb: ["Cache size", "When it is full, what was used least recently goes.", "MB"],
    render_ahead: ["Make phrases ahead", "Prepares your phrases and common replies while idle. A remote that charges for speech charges for this."],
    stt: ["Check takes with speech-to-text", "A Wyoming server such as Whisper, as tcp://HOST:PORT. A take that it mishears is made again."],
    keep_text: ["Show the text of replies", "Keeps the start of the last 50 in memory, for anyone who can open Status."],
    voices_dir: ["Voices folder", "Has your own voice files."],
    sounds_dir: ["Sounds folder", "Has your own sounds, for announcements and presets."],
    data_dir: ["Data folder", "Has the settings, downloads and your own voices."],
  },
  "Link to Home Assistant": {
    home_assistant: ["Home Assistant's address", "With it and a token, this server clears Home Assistant's cache, sets a sensor, and reads the country."],
    home_assistant_token: ["Home Assistant's token", "A long-lived access token of an administrator, from the Security tab of their profile. It is never shown."],
    clear_home_assistant_cache: ["Clear Home Assistant's cache", "After a change to how things sound, and once a voice is back after a fallback spoke. This also clears what its other speech services said."],
  },
  "Network and access": {
    uri: ["Address for Home Assistant", "Where the Wyoming protocol is served."],
    http: ["Address of this page", "And of the API. Beyond this machine, it needs a token."],
    token: ["Token", "The password for this page and the API. It is never shown."],
    allow_origins: ["Other web sites allowed", "Their pages may use the API."],
    allow_clients: ["Wyoming clients allowed", "Addresses or networks. If empty, all are."],
    ingress: ["Signed-in proxy", "This address may use this page and the API without the token. In the add-on, it is Home Assistant."],
    agent: ["Address for a load balancer", "Where HAProxy asks how much room this server has."],
    zeroconf: ["Announce on the network", "Lets Home Assistant discover this server."],
  },
};

export const GROUPS = [COMMON, ...Object.keys(WORDING), OTHER];
export const ORDER = Object.values(WORDING).flatMap(Object.keys);

export function wording(name, { description = "" } = {}) {
  const group = Object.keys(WORDING).find((each) => name in WORDING[each]);
  const usual = [name[0].toUpperCase() + name.slice(1).replaceAll("_", " "), sentence(description)];
  const [label, help, unit = ""] = group ? WORDING[group][name] : usual;
  return { group: group ?? OTHER, label, help, unit };
}
