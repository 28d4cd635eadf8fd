# The Home Assistant add-on. The Supervisor reads every config.yaml and config.json in the
# repository as a manifest, and builds in that file's folder: so this is the only one, and is here.
name: VibeVoice
slug: vibevoice
version: "0.2.0" # the package's; users are offered an update only when it changes
description: A natural, local voice that starts speaking while the sentence is still being written
arch: [amd64, aarch64]
homeassistant: 2025.7.0 # the first that streams text
discovery: [wyoming]
homeassistant_api: true # to clear its cache of speech, set one sensor and read its country
ingress: true
ingress_port: 8099
panel_icon: mdi:account-voice
panel_title: VibeVoice
ports:
  10200/tcp: null # Home Assistant connects over the internal network
  8099/tcp: null # all but ingress need the option `token` there, and are refused without one
# Not a TCP probe, which the kernel answers for a server that hangs; and not /health, which is 503
# during a first download. The Supervisor asks from the same address as ingress does.
watchdog: http://[HOST]:[PORT:8099]/
timeout: 15 # stopping takes up to 8 s
map:
  - type: share
    read_only: true
# The last two exist only during a save, and a file that vanishes under it fails the whole backup.
backup_exclude: [models, cache, "*.db-journal", ".*.new"]
options:
  engine: auto
  debug: false
schema:
  engine: list(auto|vibevoice|piper|gpu,piper)
  gpu_server: str?
  voice: str?
  threads: int(1,256)?
  japanese: bool?
  token: password?
  allow_clients: str?
  debug: bool
