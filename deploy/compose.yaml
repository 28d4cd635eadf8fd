# A GPU box. It needs NVIDIA's driver and Container Toolkit; docs/install.md has the steps.
name: wyoming-vibevoice

services:
  voice:
    build:
      context: ..
      dockerfile: deploy/cuda.Dockerfile
      args:
        TORCH_INDEX: ${TORCH_INDEX:-https://download.pytorch.org/whl/cu130}
    # Named, so that a missing GPU is reported; `auto` would quietly take the CPU.
    command: ["--device", "cuda"]
    environment:
      WYOMING_VIBEVOICE_TOKEN: ${WYOMING_VIBEVOICE_TOKEN:-}
    # Zeroconf needs the host's network. The page then stays on the host's loopback, too.
    network_mode: host
    volumes:
      - data:/data
    deploy:
      resources:
        reservations:
          devices:
            - driver: nvidia
              count: 1
              capabilities: [gpu]
    restart: unless-stopped
    init: true
    # Replies in progress get 120 s to finish.
    stop_signal: SIGUSR2
    stop_grace_period: 135s
    read_only: true
    tmpfs:
      - /tmp:exec
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]

volumes:
  data:
