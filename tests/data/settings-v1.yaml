# Format 1, frozen: every release must open this file. Do not change it.
version: 1
uri: tcp://127.0.0.1:10201
http: 127.0.0.1:7861
zeroconf: no
model: models/mine  # beside this file
engine: [gpu, kokoro, piper]
remotes:
  # in the cellar
  - name: gpu
    url: tcp://gpu.invalid:10200
  - name: kokoro
    url: http://me:hunter2@nas.invalid:8880/v1
    api_key: "sk-SECRET"  # from the admin page
    model: kokoro
    voices: [af_heart, bf_emma]
    languages: [en, no]

# The model
voice: de-Jürgen_man
device: cpu
precision: float32
threads: 3
steps: 10
cfg: 1.25
solver: sde
max_concurrent: 2
max_queue: 0
fallback_after_s: 1.5
pacing: off
idle_unload_s: 600
cache: false
cache_mb: 50
render_ahead: false
stt: unix://whisper.sock

# The sound
speed: 1.2
loudness: -20.5
compress: on
trim: false
crossfade_ms: 0
sentence_gap_ms: 400
lead_in_ms: 300
tail_ms: 100
sample_rate: 16000
chunk_ms: 40
