# Format 1, frozen: every release must open this file. Do not change it.
version: 1
uri: unix://wyoming.sock
http: 0.0.0.0:7861
agent: 127.0.0.1:7862
token: not-a-real-token-0123
allow_origins: [https://home.invalid, "http://tablet.invalid:8080"]
allow_clients: 192.0.2.0/24, 127.0.0.1
ingress: 192.0.2.2
keep_text: true
voices_dir: my voices
loudness: off
chunk_ms: off
stt: off
