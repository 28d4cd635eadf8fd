"""VibeVoice-Realtime: the network, its loop, and the thread that runs it.

Read it from the inside out:

- What is computed: `network` and its parts `stack`, `head` and `decoder`; `solvers`, `sampler` and
  `noise`; then `reference`, the whole loop for one text.
- Where the numbers come from: `config`, `checkpoint`, `weights`, and `prefix` for a voice.
- Many generations at once: `generation`, `slots`, `batch`.
- Replies whose text is still arriving: `passages`, `stream`, `schedule`, `runner`.
- Speed: `kernels` and `attention`, which `cpu` replaces for int8, and `graphs` for CUDA.

The engine comes in through `loaded`. `demand` and `solvers` do without torch, so any layer may
import them.
"""
