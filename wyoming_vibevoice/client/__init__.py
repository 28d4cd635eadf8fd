"""An async client of the server's WebSocket API. Only the names listed here are public."""

from wyoming_vibevoice.client.client import Client
from wyoming_vibevoice.client.reply import Reply
from wyoming_vibevoice.client.values import (
    Done,
    Options,
    Sentence,
    SpeechError,
    Spoken,
    Started,
    Voice,
    VoiceChanged,
    Word,
)

__all__ = [
    "Client",
    "Done",
    "Options",
    "Reply",
    "Sentence",
    "SpeechError",
    "Spoken",
    "Started",
    "Voice",
    "VoiceChanged",
    "Word",
]
