"""What an engine's check of itself found, kept once for each model, device, precision and release.

The files are a cache: whatever is missing or damaged is checked again.
"""

import hashlib
import json
import logging
import platform
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from wyoming_vibevoice import __version__
from wyoming_vibevoice.errors import ModelError, explain
from wyoming_vibevoice.model.network.backend import PRECISION_BITS
from wyoming_vibevoice.model.runtime.precision_check import PrecisionResult
from wyoming_vibevoice.settings.ownership import make_folder, new_file

_LOGGER = logging.getLogger(__name__)

KEPT_RECORDS = 8


class SelfCheckError(ModelError):
    pass


@dataclass(frozen=True)
class SpeechResult:
    ok: bool
    problem: str | None
    voice: str
    sentences: list[dict[str, Any]]  # the figures of each
    not_run: list[str]  # the steps that were left out, and why


@dataclass(frozen=True)
class Record:
    precision: PrecisionResult | None = None
    speech: SpeechResult | None = None
    overruled: bool = False

    @property
    def problem(self) -> str | None:
        results = (self.precision, self.speech)
        return next((result.problem for result in results if result and not result.ok), None)

    @property
    def raised(self) -> dict[str, str]:
        return dict(self.precision.raised) if self.precision else {}

    @property
    def complete(self) -> bool:
        return bool(self.precision and self.speech)


class SelfCheck:
    """`select`, `update` and `samples` use the disk."""

    def __init__(self, data_dir: Path, *, decides: bool) -> None:
        self.decides = decides  # a failure keeps the engine from speaking; else it is only told
        self.repeat = False  # at the next load, whatever is stored
        self.running = False
        self.record = Record()
        self.subject: dict[str, str] = {}  # what `record` is about, once that is known
        self._folder = data_dir / "models" / "self-check"
        self._name = ""
        self._unsaved: dict[str, Record] = {}  # so that a read-only disk allows overruling too

    @property
    def refuses(self) -> bool:
        return self.decides and bool(self.record.problem) and not self.record.overruled

    def raise_if_refused(self) -> None:
        if self.refuses:
            raise SelfCheckError(f"it failed its self-check: {self.record.problem}")

    def select(self, model: str, device: str, precision: str) -> None:
        """Make `record` the one for what is about to load."""
        self.subject = {"release": __version__, "device": device, "arithmetic": precision}
        self._name = hashlib.sha256(f"{model} {self.subject}".encode()).hexdigest()[:16]
        self.record = self._unsaved.get(self._name) or self._read()
        if self.repeat:
            self.record, self.repeat = Record(overruled=self.record.overruled), False

    def update(self, wav: bytes | None = None, **changes: Any) -> None:
        self.record = self._unsaved[self._name] = replace(self.record, **changes)
        try:
            make_folder(self._folder)
            if wav is not None:
                self._write(".wav", wav)
            self._write(".json", json.dumps(asdict(self.record)).encode())
            del self._unsaved[self._name]
            by_age = sorted(self._folder.glob("*.json"), key=lambda path: path.stat().st_mtime_ns)
            for old in by_age[:-KEPT_RECORDS]:
                old.with_suffix(".wav").unlink(missing_ok=True)
                old.unlink()
        except OSError as error:
            _LOGGER.warning("The self-check is not kept for the next start: %s", explain(error))

    def samples(self) -> bytes | None:
        """A WAV file of the sentences that were spoken."""
        with suppress(OSError):
            return self._path(".wav").read_bytes() if self.record.speech else None
        return None

    def report(self) -> dict[str, Any]:
        """Fit to be published: it has no path, address or user's text."""
        system = f"Python {platform.python_version()}, {platform.system()} {platform.machine()}"
        record = self.record
        outcome = "failed" if record.problem else "passed" if record.complete else "pending"
        verdict = {"outcome": "running" if self.running else outcome, "problem": record.problem}
        return verdict | {"decides": self.decides, "system": system} | self.subject | asdict(record)

    def _path(self, suffix: str) -> Path:
        return self._folder / f"{self._name}{suffix}"

    def _write(self, suffix: str, content: bytes) -> None:
        with new_file(self._path(suffix)) as file:
            file.write(content)

    def _read(self) -> Record:
        with suppress(OSError, ValueError, TypeError, KeyError, AttributeError):
            stored = json.loads(self._path(".json").read_bytes())
            precision = PrecisionResult(**stored["precision"])
            speech = SpeechResult(**stored["speech"]) if stored["speech"] else None
            if set(precision.raised.values()) <= set(PRECISION_BITS):
                return Record(precision, speech, stored["overruled"] is True)
        return Record()
