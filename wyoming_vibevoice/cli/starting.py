"""Signals that come during the imports, before a command can take them over."""

import os
import signal
from typing import Self

_STOPS = (signal.SIGTERM, signal.SIGUSR2)
_RELOADS = (signal.SIGHUP, signal.SIGUSR1)


class EarlySignals:
    """Holds them back until the flags have told which command they are meant for."""

    def __enter__(self) -> Self:
        self._held: list[int] = []
        self._usual = {
            number: signal.signal(number, lambda came, _: self._held.append(came))
            for number in (*_STOPS, *_RELOADS)
        }
        return self

    def __exit__(self, *_: object) -> None:
        self._restore()

    def release(self, *, to_a_server: bool) -> None:
        if to_a_server:  # which has nothing to finish yet, and has only just read its settings
            for number in _STOPS:
                signal.signal(number, lambda *_: os._exit(0))
            for number in _RELOADS:
                signal.signal(number, lambda *_: None)
        else:
            self._restore()
        for came in self._held:
            signal.raise_signal(came)

    def _restore(self) -> None:
        for number, handler in self._usual.items():
            signal.signal(number, handler)
