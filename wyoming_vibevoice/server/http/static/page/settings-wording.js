// The settings' groups and plain names. Their help is the schema's description.

export const COMMON = "Common";
const OTHER = "Other";

// By group: [label, unit]. The server says which are common, and those go first.
const WORDING = {
  Sound: {
    voice: ["Default voice"],
    region: ["Country"],
    speed: ["Speed"],
    loudness: ["Loudness"],
    lead_in_ms: ["Silence before a reply", "ms"],
    tail_ms: ["Silence after a reply", "ms"],
    sentence_gap_ms: ["Pause between sentences", "ms"],
    compress: ["Even out the volume"],
    trim: ["Trim silence"],
    crossfade_ms: ["Crossfade", "ms"],
    sample_rate: ["Sample rate", "Hz"],
    chunk_ms: ["Chunk length", "ms"],
  },
  Presets: {
    presets: ["Your presets"],
  },
  "Engines and load": {
    engine: ["Engines"],
    remotes: ["Remote engines"],
    max_concurrent: ["Replies at once"],
    max_queue: ["Replies that may wait"],
    fallback_after_s: ["Patience", "s"],
    pacing: ["Pacing"],
    idle_unload_s: ["Free memory when idle", "s"],
  },
  "The VibeVoice model": {
    cfg: ["Guidance (cfg)"],
    steps: ["Steps"],
    solver: ["Solver"],
    device: ["Device"],
    precision: ["Precision"],
    threads: ["Processor threads"],
    voices_mirror: ["Mirror for VibeVoice's voices"],
    model: ["Model folder"],
  },
  "Stored speech and privacy": {
    cache: ["Cache"],
    cache_mb: ["Cache size", "MB"],
    render_ahead: ["Make phrases ahead"],
    stt: ["Check takes with speech-to-text"],
    keep_text: ["Show the text of replies"],
    voices_dir: ["Voices folder"],
    sounds_dir: ["Sounds folder"],
    data_dir: ["Data folder"],
  },
  "Link to Home Assistant": {
    home_assistant: ["Home Assistant's address"],
    home_assistant_token: ["Home Assistant's token"],
    clear_home_assistant_cache: ["Clear Home Assistant's cache"],
  },
  "Network and access": {
    uri: ["Address for Home Assistant"],
    http: ["Address of this page"],
    token: ["Token"],
    allow_origins: ["Other web sites allowed"],
    allow_clients: ["Wyoming clients allowed"],
    ingress: ["Signed-in proxy"],
    agent: ["Address for a load balancer"],
    zeroconf: ["Announce on the network"],
  },
};

export const GROUPS = [COMMON, ...Object.keys(WORDING), OTHER];
export const ORDER = Object.values(WORDING).flatMap(Object.keys);

export function wording(name, { description = "" } = {}) {
  const group = Object.keys(WORDING).find((each) => name in WORDING[each]);
  const usual = name[0].toUpperCase() + name.slice(1).replaceAll("_", " ");
  const [label, unit = ""] = group ? WORDING[group][name] : [usual];
  return { group: group ?? OTHER, label, help: description, unit };
}
