"""Stops two leaks in Piper 1.8's bridge to eSpeak, which together lose about 4 kB a sentence."""

import ctypes
import sys
from types import ModuleType


def stop_leaks(bridge: ModuleType) -> None:
    """Piper calls both functions under one lock."""
    set_voice, get_phonemes = bridge.set_voice, bridge.get_phonemes
    present = None

    def set_voice_if_changed(name: str) -> None:
        """eSpeak loses memory whenever it loads a voice, and Piper asks before each text."""
        nonlocal present
        if name != present:
            present = None
            set_voice(name)
            present = name

    def get_phonemes_and_release(text: str) -> list[tuple[object, ...]]:
        """The bridge forgets one reference to each new tuple. A mended one is left alone."""
        clauses: list[tuple[object, ...]] = get_phonemes(text)
        clauses.append((text,))  # which shows the count of a tuple that only this list holds
        *counts, sound = map(sys.getrefcount, clauses)
        for clause, count in zip(clauses, counts, strict=False):
            if count > sound:
                ctypes.pythonapi.Py_DecRef(ctypes.py_object(clause))
        return clauses[:-1]

    vars(bridge).update(set_voice=set_voice_if_changed, get_phonemes=get_phonemes_and_release)
