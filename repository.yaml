name: VibeVoice for Home Assistant
