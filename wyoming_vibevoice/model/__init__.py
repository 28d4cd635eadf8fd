"""VibeVoice-Realtime: the network, its loop, and the thread that runs it.

The engine comes in through `loaded`. Each folder imports only from those listed before it:

- `network` says what is computed, over the few operations of a backend.
- `loading` reads the model's files and a voice.
- `backends` has those operations twice: in compiled kernels for a CPU, and in torch.
- `runtime` steps many replies together while their text is still arriving.
"""
