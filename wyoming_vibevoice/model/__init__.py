"""VibeVoice-Realtime: the network, its loop, and the thread that runs it."""
